"""Checks a provider's answers: the conformance kit, and whole models against the CPU provider."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import onnx

from benchmarks.gpu import command, networks
from benchmarks.gpu.decoder import Decoder
from benchmarks.worker import EngineError, Tensors

MODELS = ("resnet50", "mobilenet_v2", "bert", "vit", "gpt2", "decoder-q4")


def check_conformance(provider: str) -> bool:
    return subprocess.run(["tenon", "check-provider", provider]).returncode == 0


def _write(name: str, dtype: str, path: Path, small: bool) -> Sequence[Tensors]:
    if name == "decoder-q4":
        decoder = Decoder(layers=1 if small else 4, dtype=dtype)
        onnx.save(decoder.build(), path)
        return [decoder.feed(tokens=8 if small else 100, past=0), decoder.feed(tokens=1, past=100)]
    network = networks.make(name, dtype, small=small)
    network.export(path)
    return [network.feed(1), network.feed(3)]


def check_model(name: str, dtype: str, provider: str, folder: Path, *, small: bool) -> bool:
    model = folder / "model.onnx"
    feeds = _write(name, dtype, model, small)
    try:
        error = max(
            command.worst_error(
                command.run(model, feed, f"{provider}:fallback=false"),
                command.run(model, feed, "cpu"),
            )
            for feed in feeds
        )
    except EngineError as problem:
        print(f"{name:<14}{dtype:<9}FAILED: {problem}")
        return False
    passed = error <= command.TOLERANCES[dtype]
    print(f"{name:<14}{dtype:<9}error {error:.1e}  {'passed' if passed else 'WRONG'}")
    return passed
