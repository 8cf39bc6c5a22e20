"""Races a provider against PyTorch in float16. Each run goes from host memory to host memory."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.gpu import command, networks
from benchmarks.worker import EngineError, Tensors

MODELS = ("resnet50", "bert")
BATCHES = (1, 32)
DTYPE = "float16"
SECONDS = 2
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COLUMNS = "model     batch  Tenon ms  eager ms  compiled ms  speed over compiled  error"


def _upload(array: Any) -> Any:
    tensor = torch.from_numpy(array).to(DEVICE)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def _time(module: Any, feed: Tensors) -> tuple[float, Tensors]:
    def run() -> Tensors:
        with torch.inference_mode():
            return {"result": module(*map(_upload, feed.values())).cpu().numpy()}

    for _ in range(10):  # These compile, search for algorithms and record.
        outputs = run()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times) * 1000, outputs


def race(name: str, provider: str, folder: Path, *, small: bool) -> bool:
    """Prints a row of COLUMNS for each batch size. Gives whether Tenon's answers were right."""
    torch.backends.cudnn.benchmark = True
    model, provider = folder / "model.onnx", f"{provider}:fallback=false"
    network = networks.make(name, DTYPE, small=small)
    network.export(model)
    eager = network.module.to(DEVICE, memory_format=torch.channels_last)
    compiled = torch.compile(eager, mode="reduce-overhead", dynamic=False)
    all_right = True
    for batch in BATCHES:
        feed = network.feed(batch)
        eager_ms, expected = _time(eager, feed)
        try:
            error = command.worst_error(command.run(model, feed, provider), expected)
            if error > command.TOLERANCES[DTYPE]:
                raise EngineError(f"a wrong answer, with an error of {error:.1e}")
            ms = command.median_ms(model, feed, provider, SECONDS)
        except EngineError as problem:
            print(f"{name:<10}{batch:>5}  FAILED: {problem}")
            all_right = False
            continue
        compiled_ms, _ = _time(compiled, feed)
        figures = f"{ms:>10.3f}{eager_ms:>10.3f}{compiled_ms:>13.3f}{compiled_ms / ms:>21.2f}"
        print(f"{name:<10}{batch:>5}{figures}  {error:.1e}")
    return all_right
