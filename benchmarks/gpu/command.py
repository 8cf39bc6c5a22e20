"""Tenon through its command line, which unlike its Python module suits any version of Python."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import relative_error
from benchmarks.worker import EngineError, Tensors

# Of the relative error of an output. Engines round float16 at different points of a model.
TOLERANCES = {"float32": 1e-4, "float16": 2e-2}


def _call(subcommand: str, model: Path, feed: Tensors, options: Sequence[str | Path]) -> Any:
    inputs = model.with_suffix(".inputs.npz")
    np.savez(inputs, allow_pickle=False, **feed)
    command: list[str | Path] = ["tenon", subcommand, model, inputs, "--json", *options]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if child.returncode != 0:
        raise EngineError(f"tenon {subcommand} ended with status {child.returncode}")
    return json.loads(child.stdout)


def run(model: Path, feed: Tensors, provider: str) -> Tensors:
    outputs = model.with_suffix(".outputs.npz")
    _call("run", model, feed, ["--providers", provider, "--save", outputs])
    with np.load(outputs) as saved:
        return dict(saved)


def median_ms(model: Path, feed: Tensors, provider: str, seconds: float) -> float:
    options = ["--providers", provider, "--warmup", "10", "--seconds", str(seconds)]
    return float(_call("bench", model, feed, options)["latency_ms"]["p50"])


def worst_error(found: Tensors, expected: Tensors) -> float:
    return max(relative_error(found.get(name), value) for name, value in expected.items())
