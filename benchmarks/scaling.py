"""How the time and memory of loading grow with the number of nodes."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks import worker

SIZES = (10_000, 100_000)
MOST_GROWTH = 15
# A peer that needs longer is left out.
PATIENCE_SECONDS = 120

# Up to the first result, since plans are made in the first run. A small model goes first, so that
# libraries and schemas are not counted.
PROGRAM = """
import importlib, json, sys, time
import numpy
from benchmarks import machine
library = importlib.import_module(sys.argv[1])
options = library.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3
for path in sys.argv[2:]:
    before, start = machine.peak_mib(), time.perf_counter()
    session = library.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    session.run(None, {"x": numpy.ones((1, 4), "f")})
print(json.dumps([time.perf_counter() - start, machine.peak_mib() - before]))
"""

Nodes = Iterator[onnx.NodeProto]
node = helper.make_node


def _value(i: int) -> str:
    return f"v{i}" if i > 0 else "x"


def _number(name: str, number: float, shape: tuple[int, ...] = (4,)) -> onnx.NodeProto:
    tensor = numpy_helper.from_array(np.full(shape, number, np.float32))
    return node("Constant", [], [name], value=tensor)


def chain(count: int) -> Nodes:
    """Of layers, which are fused."""
    for i in range(count // 4):
        yield _number(f"w{i}", 1 / (i + 4), (4, 4))
        yield node("MatMul", [_value(i), f"w{i}"], [f"p{i}"])
        yield node("Add", [f"p{i}", "x"], [f"s{i}"])
        yield node("Tanh", [f"s{i}"], [_value(i + 1)])


def _branches(count: int) -> Nodes:
    for i in range(count):
        yield node("LeakyRelu", ["x"], [f"a{i}"], alpha=(i + 1) / count)
        yield node("Mul", [f"a{i}", "x"], [f"b{i}"])


def fan(count: int) -> Nodes:
    """All branches read one value, and one node reads them all."""
    yield from _branches(count // 2)
    yield node("Concat", [f"b{i}" for i in range(count // 2)], ["y"], axis=0)


def fan_of_outputs(count: int) -> Nodes:
    yield from _branches(count // 2)


def fan_of_products(count: int) -> Nodes:
    for i in range(count // 2):
        yield _number(f"w{i}", i, (4, 4))
        yield node("MatMul", ["x", f"w{i}"], [f"b{i}"])
    yield node("Sum", [f"b{i}" for i in range(count // 2)], ["y"])


def partitions(count: int) -> Nodes:
    """Each If ends a partition and a stage, and has two of its own."""
    yield node("ReduceMax", ["x"], ["most"], keepdims=0)
    yield node("Cast", ["most"], ["go"], to=onnx.TensorProto.BOOL)
    for i in range(count // 4):
        yield node("Tanh", [_value(i)], [f"t{i}"])
        then, otherwise = (
            helper.make_graph([node(op, [f"t{i}"], [op])], op, [], [onnx.ValueInfoProto(name=op)])
            for op in ("Neg", "Abs")
        )
        yield node("If", ["go"], [_value(i + 1)], then_branch=then, else_branch=otherwise)


FAMILIES: dict[str, Callable[[int], Nodes]] = {
    "chain": chain,
    "fan": fan,
    "fan of outputs": fan_of_outputs,
    "fan of products": fan_of_products,
    "partitions": partitions,
}


def model_of(family: Callable[[int], Nodes], count: int) -> onnx.ModelProto:
    """Its outputs are the values that nothing reads."""
    nodes = list(family(count))
    inner = [n for outer in nodes for x in outer.attribute for n in x.g.node]
    read = {name for n in nodes + inner for name in n.input}
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for n in nodes
        for name in n.output
        if name not in read
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 4])
    graph = helper.make_graph(nodes, family.__name__, [x], outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


def summary(costs: list[Cost], average: Callable[[list[float]], float]) -> Cost:
    return Cost(average([cost.seconds for cost in costs]), average([cost.mib for cost in costs]))


def load(engine: str, warm_up: Path, model: Path) -> Cost:
    command = [sys.executable, "-c", PROGRAM, engine, str(warm_up), str(model)]
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS)
    if result.returncode != 0:
        raise worker.EngineError(f"{engine} on {model.name}: {result.stderr.decode()[-500:]}")
    return Cost(*json.loads(result.stdout))


def measure(engine: str, warm_up: Path, models: list[Path], rounds: int) -> list[Cost] | None:
    """For the model of each of SIZES, the median of the rounds. None if a load takes too long.

    In a round, the sizes take turns and load as many nodes in all, each time in a new process.
    So a change in the machine's speed reaches them alike.
    """
    means: list[list[Cost]] = [[] for _ in SIZES]
    try:
        for _ in range(rounds):
            for size, model, own in zip(SIZES, models, means, strict=True):
                loads = [load(engine, warm_up, model) for _ in range(max(SIZES) // size)]
                own.append(summary(loads, statistics.mean))
    except subprocess.TimeoutExpired:
        return None
    return [summary(own, statistics.median) for own in means]


def growth(costs: list[Cost] | None) -> tuple[str, bool]:
    """A line, and whether it is within the bound."""
    if costs is None:
        return f"over {PATIENCE_SECONDS} s", False
    small, large = costs
    time, memory = large.seconds / small.seconds, large.mib / small.mib
    line = (
        f"{small.seconds:6.2f} to {large.seconds:6.2f} s ({time:4.1f}x), "
        f"{small.mib:4.0f} to {large.mib:5.0f} MiB ({memory:4.1f}x)"
    )
    return line, max(time, memory) <= MOST_GROWTH


def report(rounds: int, with_peer: bool = True) -> bool:
    """Prints as it goes, and says whether Tenon's growth is within the bound."""
    print(f"From {SIZES[0]} to {SIZES[1]} nodes, up to the first result:")
    is_within = True
    with tempfile.TemporaryDirectory() as folder:
        for name, family in FAMILIES.items():
            warm_up, *paths = (Path(folder, f"{count}.onnx") for count in (8, *SIZES))
            for path in (warm_up, *paths):
                onnx.save(model_of(family, int(path.stem)), path)
            for engine in ("tenon", "onnxruntime")[: 2 if with_peer else 1]:
                repeats = rounds if engine == "tenon" else 1
                line, fits = growth(measure(engine, warm_up, paths, repeats))
                print(f"{name:16} {engine:12} {line}", flush=True)
                is_within &= fits or engine != "tenon"
    return is_within
