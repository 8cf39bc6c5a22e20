"""Random graphs, split at random between simulated devices and the CPU, against the CPU alone.

`scripts/test --full` runs more of them under ThreadSanitizer. TENON_RANDOM_EFFORT=100 tries a
hundred times as many. A failure prints its model, its providers and its seed.
"""

import collections
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import assert_same, run
from random_graphs import control, elementwise, movement, network, sequences
from random_graphs.graph import ANY, EFFORT, Graph
from test_random_graphs import EVERYTHING, generators

CALLERS = 3


def reshape_late(g):
    """A step computes the shape, so the values around it pass from one stage to the next."""
    x = g.operand(ANY, range(1, 6))
    return g.op("Reshape", x, g.op("Abs", g.input(-np.array(g.shuffled(x.shape)))))


CHEAP = [elementwise.unary, elementwise.binary, elementwise.binary, movement.concat]
MIXES = {
    "views": movement.MOVES + CHEAP * 2,
    "stages": [reshape_late, movement.select, *sequences.MOVES, movement.reshape, *CHEAP],
    "control": [*control.MOVES, control.loop, reshape_late, movement.reshape, *CHEAP],
    "everything": [*EVERYTHING, reshape_late],
    "large": [network.softmax, network.reduce, movement.transpose, *CHEAP],
}


def random_providers(g, simulator):
    """One provider or two, which may share a device."""
    return [
        simulator.provider(
            device=g.between(0, 1),
            share=g.choose([30, 50, 70, 100]),
            seed=g.between(0, 10**6),
            lazy=g.chance(),
            events=g.chance(0.7),
            delay=g.choose([0, 200]),
        )
        for _ in range(g.between(1, 2))
    ]


def check_split(g, simulator, callers):
    model, feeds, outputs = g.finish()
    threads = 2 if g.large else 1
    for optimize in (False, True):
        providers = random_providers(g, simulator)
        try:
            session = simulator.load(model, *providers, optimize=optimize, threads=threads)
            # Before the CPU's run, whose freed buffers would hold the right answers.
            results = [session.run(None, feeds)]
            results += callers.map(session.run, [None] * CALLERS, [feeds] * CALLERS)
            expected = run(model, feeds, optimize=optimize, threads=threads)
            for result in results:
                for actual, wanted, y in zip(result, expected, outputs, strict=True):
                    # A split prevents some fusions, and each way may round as far as the tolerance.
                    assert_same(actual, wanted, rtol=0, atol=2 * y.tolerance if optimize else 0)
        except Exception as error:
            seed = g.rng.bit_generator.seed_seq.entropy
            error.add_note(f"{optimize=}, {providers=}, {seed=}:\n{onnx.printer.to_text(model)}")
            raise
    for x in g.inputs:
        assert feeds[x.name].tobytes() == x.array.tobytes()
    return session.steps()


@pytest.mark.parametrize("mix", MIXES)
def test_a_split_gives_the_answer_of_the_cpu(simulator, mix):
    large = mix == "large"
    placements = collections.Counter()
    with ThreadPoolExecutor(CALLERS) as callers:
        for rng in itertools.islice(generators(f"split {mix}"), (3 if large else 15) * EFFORT):
            g = Graph(rng, MIXES[mix], large=large)
            g.grow(8)
            steps = check_split(g, simulator, callers)
            placements[frozenset(step.provider for step in steps if step.provider)] += 1
    assert placements[frozenset({"simulated", "cpu"})] >= placements.total() / 3
