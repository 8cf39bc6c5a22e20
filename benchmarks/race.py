"""The method: who runs when, and how trials become results. See docs/performance.md."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from benchmarks.worker import EngineError, Job, Tensors, Trial
from benchmarks.workloads import Workload

REFERENCE = "onnxruntime"
# The engines that run another engine inside Tenon, and that engine.
WRAPPED = {"tenon-openvino": "openvino"}
CACHED = "tenon-cached"  # An untimed process fills its cache first.
BF16 = "tenon-bf16"
BF16_TOLERANCE = 0.05
PEERS = (REFERENCE, "openvino")
# How much further from the float32 model than REFERENCE an engine's quantised model may be.
LOSS_RATIO = 1.25

Perform = Callable[[Job], Trial]


@dataclass(frozen=True)
class Settings:
    engines: Sequence[str]  # REFERENCE is one of them.
    threads: int
    rounds: int
    seconds: float
    tolerance: float
    callers: int = 0  # As Job's.


@dataclass
class Result:
    """One engine on one feed. With a `problem`, it has no figures but its errors."""

    engine: str
    version: str | None = None
    problem: str | None = None
    errors: dict[str, float] = field(default_factory=dict)
    median_ms: float | None = None
    round_medians_ms: list[float] = field(default_factory=list)
    speed: float | None = None  # REFERENCE's time over this engine's.
    speed_kept: float | None = None  # The time of the engine that it wraps, over its own.
    first_result_ms: float | None = None
    peak_mib: float | None = None
    runs_per_second: float | None = None  # These two are for several callers.
    p99_ms: float | None = None


@dataclass(frozen=True)
class Comparison:
    model: str
    input_shapes: dict[str, tuple[int, ...]]
    results: list[Result]


def relative_error(found: object, expected: object) -> float:
    """The L2 norm of the difference over that of `expected`; infinite if they cannot compare."""
    a, b = np.asarray(found), np.asarray(expected)
    if a.shape != b.shape or a.dtype != b.dtype:
        return math.inf
    if b.dtype.kind in "OSU":
        return 0.0 if np.array_equal(a, b) else math.inf
    a, b = a.astype(np.float64), b.astype(np.float64)
    finite = np.isfinite(b)
    if not np.isfinite(a[finite]).all() or not np.array_equal(a[~finite], b[~finite], True):
        return math.inf
    difference = float(np.linalg.norm(a[finite] - b[finite]))
    scale = float(np.linalg.norm(b[finite]))
    if scale == 0:
        return math.inf if difference else 0.0
    return difference / scale


def _judge(
    engine: str, version: str, outputs: Sequence[Tensors], expected: Tensors, tolerance: float
) -> Result:
    errors = {
        name: max(relative_error(found.get(name), value) for found in outputs)
        for name, value in expected.items()
    }
    if engine == BF16:
        tolerance += BF16_TOLERANCE
    wrong = any(error > tolerance for error in errors.values())
    return Result(engine, version, "wrong answer" if wrong else None, errors)


def _run_rounds(
    jobs: Sequence[Job], rounds: int, perform: Perform
) -> tuple[Mapping[str, list[Trial]], Mapping[str, str]]:
    """Gives each engine's trials, and why those that dropped out did so."""
    trials: dict[str, list[Trial]] = {job.engine: [] for job in jobs}
    failures: dict[str, str] = {}
    for number in range(rounds):
        first = number % len(jobs)
        for job in (*jobs[first:], *jobs[:first]):
            if job.engine in failures:
                continue
            try:
                trials[job.engine].append(perform(job))
            except EngineError as error:
                if job.engine == REFERENCE:
                    raise EngineError(f"{REFERENCE} gave no answer to compare: {error}") from None
                failures[job.engine] = f"failed: {error}"
    return trials, failures


def _shapes(feed: Tensors) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in feed.items()}


def _standards(
    work: Workload, answers: Sequence[Tensors], settings: Settings, perform: Perform
) -> list[tuple[Tensors, float]]:
    """For each of REFERENCE's answers, the expected outputs and the tolerance.

    Two sound runs of a quantised model can differ widely, so its first output is held against the
    float32 model's.
    """
    if work.original is None:
        return [(answer, settings.tolerance) for answer in answers]
    job = Job(REFERENCE, work.original, settings.threads, work.feeds[: len(answers)])
    standards = []
    for answer, exact in zip(answers, perform(job).outputs, strict=False):
        name = next(iter(exact))
        loss = relative_error(answer.get(name), exact[name])
        if loss == math.inf:
            raise EngineError(f'{work.model} and {work.original} have no like output "{name}"')
        standards.append(({name: exact[name]}, max(LOSS_RATIO * loss, settings.tolerance)))
    return standards


def race(name: str, work: Workload, settings: Settings, perform: Perform) -> Comparison:
    feed = work.feeds[0]
    jobs = [
        Job(
            engine,
            work.model,
            settings.threads,
            [feed],
            settings.seconds,
            work.earlier_feeds,
            settings.callers,
        )
        for engine in settings.engines
    ]
    if CACHED in settings.engines:
        with contextlib.suppress(EngineError):  # The rounds will report it.
            perform(Job(CACHED, work.model, settings.threads, [feed]))
    trials, failures = _run_rounds(jobs, settings.rounds, perform)
    [(expected, tolerance)] = _standards(work, trials[REFERENCE][0].outputs[:1], settings, perform)
    reference_ms = median(median(trial.run_ms) for trial in trials[REFERENCE])

    results = []
    for engine, own in trials.items():
        if engine in failures:
            results.append(Result(engine, problem=failures[engine]))
            continue
        outputs = [output for trial in own for output in trial.outputs]
        result = _judge(engine, own[0].version, outputs, expected, tolerance)
        if not result.problem:
            result.round_medians_ms = [median(trial.run_ms) for trial in own]
            result.median_ms = median(result.round_medians_ms)
            result.speed = reference_ms / result.median_ms
            result.first_result_ms = median(trial.first_result_ms for trial in own)
            result.peak_mib = median(trial.peak_mib for trial in own)
            if settings.callers:
                result.runs_per_second = median(trial.runs_per_second or 0 for trial in own)
                result.p99_ms = median(float(np.percentile(trial.run_ms, 99)) for trial in own)
        results.append(result)

    times = {result.engine: result.median_ms for result in results}
    for result in results:
        if result.median_ms and (alone := times.get(WRAPPED.get(result.engine, ""))):
            result.speed_kept = alone / result.median_ms
    return Comparison(name, _shapes(feed), results)


def check_accuracy(
    name: str, work: Workload, settings: Settings, perform: Perform
) -> list[Comparison]:
    """Gives each engine all the feeds in one session."""
    jobs = [Job(engine, work.model, settings.threads, work.feeds) for engine in settings.engines]
    trials, failures = _run_rounds(jobs, 1, perform)
    standards = _standards(work, trials[REFERENCE][0].outputs, settings, perform)

    def judge(engine: str, index: int) -> Result:
        if engine in failures:
            return Result(engine, problem=failures[engine])
        own = trials[engine][0]
        return _judge(engine, own.version, [own.outputs[index]], *standards[index])

    return [
        Comparison(name, _shapes(feed), [judge(engine, index) for engine in settings.engines])
        for index, feed in enumerate(work.feeds)
    ]


def advantages(comparisons: Sequence[Comparison], figure: str, engine: str) -> dict[str, float]:
    """For each model, the better peer's figure over the engine's: above 1, the engine wins.

    `figure` is a field of Result. A model on which the engine or both peers have none is left out.
    """
    ratios = {}
    for comparison in comparisons:
        found = {result.engine: getattr(result, figure) for result in comparison.results}
        if found.get(engine) and (theirs := list(filter(None, map(found.get, PEERS)))):
            ratios[comparison.model] = min(theirs) / found[engine]
    return ratios
