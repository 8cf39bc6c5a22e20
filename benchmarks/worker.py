"""Runs one engine on one model, in a process of its own."""

import importlib
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from benchmarks import machine

Tensors = dict[str, NDArray[Any]]
Runner = Callable[[Tensors], Tensors]

WARM_UP_SHARE = 0.25
FEWEST_RUNS = 3
CACHE = Path(__file__).resolve().parents[1] / "build/benchmark-cache"


@dataclass(frozen=True)
class Job:
    """Run each feed once in one session, then repeat the first for `seconds`, if any."""

    engine: str
    model: Path
    threads: int
    feeds: Sequence[Tensors]
    seconds: float = 0
    # Each repetition runs these first, and its time is the mean of its runs'.
    earlier_feeds: Sequence[Tensors] = ()
    callers: int = 0  # If any, so many threads share the session, and each run has its own time.


@dataclass(frozen=True)
class Trial:
    version: str
    outputs: Sequence[Tensors]  # One for each feed, then that of the last timed run.
    first_result_ms: float
    run_ms: Sequence[float]
    peak_mib: float
    runs_per_second: float | None = None  # Of all callers together.


class EngineError(Exception):
    pass


def _open_session(module: str, provider: object, job: Job, cache: str = "") -> tuple[str, Runner]:
    library = importlib.import_module(module)
    options = library.SessionOptions()
    options.intra_op_num_threads = job.threads
    if cache:
        options.add_session_config_entry("tenon.cache", cache)
    session = library.InferenceSession(str(job.model), options, providers=[provider])
    names = [output.name for output in session.get_outputs()]
    return library.__version__, lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def _open_openvino(job: Job) -> tuple[str, Runner]:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        # Otherwise it stops at one thread a core, and would race with fewer than the others.
        "ENABLE_HYPER_THREADING": job.threads > machine.cores(),
    }
    model = openvino.Core().compile_model(str(job.model), "CPU", settings)
    own = threading.local()
    names = [(name, output) for output in model.outputs for name in output.names]

    def run(feed: Tensors) -> Tensors:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        results = own.request.infer(feed, share_inputs=True)
        return {name: results[output] for name, output in names}

    return openvino.__version__.split("-")[0], run


ENGINES: dict[str, Callable[[Job], tuple[str, Runner]]] = {
    "tenon": partial(_open_session, "tenon", "CPUExecutionProvider"),
    "onnxruntime": partial(_open_session, "onnxruntime", "CPUExecutionProvider"),
    "openvino": _open_openvino,
    "tenon-openvino": partial(_open_session, "tenon", ("openvino", {"fallback": "false"})),
    "tenon-cached": partial(_open_session, "tenon", "CPUExecutionProvider", cache=str(CACHE)),
    "tenon-bf16": partial(_open_session, "tenon", ("cpu", {"precision": "bf16"})),
}


def _repeat(run: Runner, feeds: Sequence[Tensors], seconds: float) -> tuple[list[float], Tensors]:
    run_ms: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(run_ms) * len(feeds) < FEWEST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        for feed in feeds:
            output = run(feed)
        run_ms.append((time.perf_counter() - start) * 1000 / len(feeds))
    return run_ms, output


def _call_together(run: Runner, feeds: Sequence[Tensors], job: Job) -> tuple[list[float], float]:
    """Each caller sends a feed as soon as its last is answered. Gives the times, and the rate."""
    turns = itertools.cycle(feeds)
    begin = time.perf_counter()

    def call(_: int) -> list[float]:
        run_ms: list[float] = []
        while (start := time.perf_counter()) < begin + job.seconds:
            run(next(turns))
            run_ms.append((time.perf_counter() - start) * 1000)
        return run_ms

    with ThreadPoolExecutor(job.callers) as callers:
        run_ms = [ms for own in callers.map(call, range(job.callers)) for ms in own]
    return run_ms, len(run_ms) / (time.perf_counter() - begin)


def _perform(job: Job) -> Trial:
    start = time.perf_counter()
    version, run = ENGINES[job.engine](job)
    outputs = [run(job.feeds[0])]
    first_result_ms = (time.perf_counter() - start) * 1000
    outputs += map(run, job.feeds[1:])

    run_ms: list[float] = []
    rate = None
    if job.seconds:
        feeds = [*job.earlier_feeds, job.feeds[0]]
        _repeat(run, feeds, job.seconds * WARM_UP_SHARE)
        if job.callers:
            (run_ms, rate), last = _call_together(run, feeds, job), run(job.feeds[0])
        else:
            run_ms, last = _repeat(run, feeds, job.seconds)
        outputs.append(last)
    return Trial(version, outputs, first_result_ms, run_ms, machine.peak_mib(), rate)


def serve(exchange: str) -> None:
    """The child's side: replaces the job in the file `exchange` with its trial or its error."""
    file = Path(exchange)
    result: Trial | EngineError
    try:
        result = _perform(pickle.loads(file.read_bytes()))
    except Exception as error:
        result = EngineError(" ".join(str(error).split()) or type(error).__name__)
    file.write_bytes(pickle.dumps(result))


def perform_in_new_process(job: Job) -> Trial:
    """Raises EngineError if the engine refuses the job or crashes."""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
    # Or NumPy's own threads spin on the other cores for the first 100 ms.
    environment["OPENBLAS_NUM_THREADS"] = "1"
    program = "import sys, benchmarks.worker as worker; worker.serve(sys.argv[1])"
    with tempfile.NamedTemporaryFile() as exchange:
        Path(exchange.name).write_bytes(pickle.dumps(job))
        command = [sys.executable, "-c", program, exchange.name]
        child = subprocess.run(command, env=environment, capture_output=True, text=True)
        if child.returncode != 0:
            raise EngineError(f"ended with status {child.returncode}. {child.stderr}".strip())
        result: Trial | EngineError = pickle.load(exchange)
    if isinstance(result, EngineError):
        raise result
    return result
