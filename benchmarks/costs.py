"""What a model's time does not show: a call, a node, shared memory, streamed weights."""

import dataclasses
import math
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from benchmarks import machine, race, suite, worker
from benchmarks.workloads import Workload

SHORT, LONG = 100, 2100
# Tenon makes one step of a run of the first kind, and of the second it cannot.
CHAINS = {"elementwise": ("Add", "Tanh"), "unfused": ("Max", "Softmax")}
PROCESSES = 4
MIB = 1 << 20


def chain(operators: tuple[str, str], length: int, folder: Path) -> Workload:
    """Alternates a binary and a unary operator, on four floats."""
    nodes = [
        helper.make_node(operators[i % 2], [f"x{i}", "x0"][: 2 - i % 2], [f"x{i + 1}"])
        for i in range(length)
    ]
    ends = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [4]) for i in (0, length)
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path := folder / f"{length}.onnx")
    return Workload(path, [{"x0": np.array([0.1, -0.2, 0.3, 0.4], np.float32)}])


def _times(work: Workload, settings: race.Settings, perform: race.Perform) -> dict[str, float]:
    both = dataclasses.replace(settings, engines=["tenon", race.REFERENCE])
    times = {}
    for result in race.race(work.model.name, work, both, perform).results:
        if result.median_ms is None:
            raise worker.EngineError(f"{result.engine} on {work.model}: {result.problem}")
        times[result.engine] = result.median_ms
    return times


def call_microseconds(settings: race.Settings, perform: race.Perform) -> dict[str, float]:
    """By engine, from Python, for a model of one Add."""
    with tempfile.TemporaryDirectory() as folder:
        times = _times(chain(CHAINS["elementwise"], 1, Path(folder)), settings, perform)
    return {engine: 1000 * ms for engine, ms in times.items()}


def node_nanoseconds(
    operators: tuple[str, str], settings: race.Settings, perform: race.Perform
) -> dict[str, float]:
    """By engine. The difference of two lengths leaves out the cost of the call."""
    with tempfile.TemporaryDirectory() as folder:
        short, long = (
            _times(chain(operators, n, Path(folder)), settings, perform) for n in (SHORT, LONG)
        )
    return {engine: (long[engine] - short[engine]) * 1e6 / (LONG - SHORT) for engine in long}


def shared_mib(work: Workload, threads: int) -> float:
    """The proportional set sizes of processes that have each run the model from one cache."""
    program = (
        "import sys, numpy, pathlib, benchmarks.worker as w\n"
        "job = w.Job(sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3]), [])\n"
        "run = w.ENGINES[job.engine](job)[1]\n"
        "run(dict(numpy.load(sys.argv[4])))\n"
        "print(flush=True)\n"
        "sys.stdin.read()"
    )
    worker.perform_in_new_process(worker.Job(race.CACHED, work.model, threads, work.feeds[:1]))
    with ExitStack() as stack:
        feed = stack.enter_context(tempfile.NamedTemporaryFile(suffix=".npz"))
        np.savez(feed.name, allow_pickle=False, **work.feeds[0])
        arguments = [race.CACHED, os.fspath(work.model), str(threads), feed.name]
        children = []
        for _ in range(PROCESSES):
            command = [sys.executable, "-c", program, *arguments]
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            children.append(stack.enter_context(child))
            if not (child.stdout and child.stdout.readline()):
                raise worker.EngineError(f"a process could not run {work.model}")
        return sum(machine.proportional_mib(child.pid) for child in children)


def low_bit_bytes(model: Path) -> int:
    """Of the codes, scales and zero points that MatMulNBits reads."""
    graph = onnx.load(model, load_external_data=False).graph
    sizes = {
        weight.name: math.prod(weight.dims)
        * helper.tensor_dtype_to_np_dtype(weight.data_type).itemsize
        for weight in graph.initializer
    }
    products = (node for node in graph.node if node.op_type == "MatMulNBits")
    return sum(sizes.get(name, 0) for node in products for name in node.input[1:])


def report(request: suite.Request, settings: race.Settings, perform: race.Perform) -> str:
    call = call_microseconds(settings, perform)
    ours, theirs = call["tenon"], call[race.REFERENCE]
    lines = [f"A call: {ours:.1f} µs, {ours / theirs:.0%} of onnxruntime's {theirs:.1f}"]
    for name, operators in CHAINS.items():
        cost = node_nanoseconds(operators, settings, perform)
        ours, theirs = cost["tenon"], cost[race.REFERENCE]
        lines.append(f"A node, {name}: {ours:.0f} ns, {ours / theirs:.0%} of onnxruntime's")

    bert = suite.load("bert", request)
    used, size = shared_mib(bert, settings.threads), bert.model.stat().st_size / MIB
    lines.append(
        f"{PROCESSES} processes on a cached bert: {used:.0f} MiB, {used / size:.2f}x its file"
    )

    decoder = suite.load("smollm2-q4-decode", request)
    megabytes = low_bit_bytes(decoder.model) / 1e6
    lines += (
        f"4-bit decoding, {engine}: {megabytes:.0f} MB in {ms:.2f} ms, {megabytes / ms:.1f} GB/s"
        for engine, ms in _times(decoder, settings, perform).items()
    )
    return "\n".join(lines)
