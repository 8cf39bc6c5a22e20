"""Random graphs, optimised and not, against onnx.reference (see random_graphs/oracle.py).

They find what single nodes cannot: a view, an overwritten buffer, a fusion, a change of layout or a
formula for a shape that is wrong only beside certain neighbours.

TENON_RANDOM_EFFORT=100 tries a hundred times as many. A failure prints its model and its seed.
"""

import itertools
import zlib

import numpy as np
import onnx
import pytest
from harness import assert_same, make_session
from random_graphs import (
    control,
    elementwise,
    formula_fusions,
    movement,
    network,
    product_fusions,
    quantized,
    sequences,
    simplifications,
)
from random_graphs.graph import EFFORT, Graph, UnfitError

pytestmark = pytest.mark.also_on_gpu

MOTIFS = [*formula_fusions.MOTIFS, *product_fusions.MOTIFS, *simplifications.MOTIFS]
MOTIFS += quantized.MOTIFS
OPERATORS = elementwise.MOVES + movement.MOVES + network.MOVES + quantized.MOVES + sequences.MOVES
EVERYTHING = OPERATORS + control.MOVES + [motif.move for motif in MOTIFS]
MIXES = {
    "elementwise": elementwise.MOVES,
    "movement": [*movement.MOVES, elementwise.unary, elementwise.binary, elementwise.binary],
    "network": [*network.MOVES, elementwise.binary, movement.transpose, movement.concat],
    "control": OPERATORS + control.MOVES * 3,
    "fusions": [motif.move for motif in MOTIFS],
    "everything": EVERYTHING,
}


def generators(name):
    """Each graph has a seed of its own, so that more effort only adds graphs."""
    for number in itertools.count():
        yield np.random.default_rng([zlib.crc32(name.encode()), number])


def check_graph(g):
    """Returns the steps of the optimised session."""
    model, feeds, outputs = g.finish()
    for optimize in (False, True):
        doing = "loading"
        try:
            session = make_session(model, optimize=optimize, threads=2 if g.large else 1)
            for _ in range(2):  # The second run would see what the first had overwritten.
                doing = "running"
                for actual, y in zip(session.run(None, feeds), outputs, strict=True):
                    doing = f"comparing {y.name}"
                    assert_same(actual, y.array, rtol=0, atol=y.tolerance)
        except Exception as error:
            seed = g.rng.bit_generator.seed_seq.entropy
            error.add_note(f"{doing}, with {optimize=} and {seed=}:\n{onnx.printer.to_text(model)}")
            raise
    for x in g.inputs:
        assert feeds[x.name].tobytes() == x.array.tobytes()
    return session.steps()


@pytest.mark.parametrize("mix", MIXES)
def test_mixes(mix):
    for rng in itertools.islice(generators(mix), 25 * EFFORT):
        g = Graph(rng, MIXES[mix])
        g.grow(4 if mix == "fusions" else 10)
        check_graph(g)


def test_large_tensors():
    moves = [*elementwise.MOVES, *movement.MOVES, network.cumulate, network.rank_elements]
    moves += [network.reduce, network.softmax, network.layer_norm, network.batch_norm]
    moves.remove(elementwise.smooth)  # The reference's Erf, Gelu and scatters loop in Python.
    moves.remove(elementwise.activation)
    moves.remove(movement.scatter)
    for rng in itertools.islice(generators("large"), 5 * EFFORT):
        g = Graph(rng, moves, large=True)
        g.grow(6)
        check_graph(g)


def sightings(motif, flaw, count):
    """Whether the optimisation happened, in each of `count` graphs. Every other one is plain."""
    seen = []
    for rng in generators(f"{motif.build.__name__} {flaw}"):
        g = Graph(rng, OPERATORS, plain=len(seen) % 2 == 0)
        g.grow(g.between(0, 3) if seen else 0)
        try:
            result, witness = motif.add_to(g, flaw)
        except UnfitError:
            continue
        if result.is_tame() and all(y.is_tame() for y in g.outputs):
            g.pool.append(result)
            g.outputs.append(result)
            seen.append(witness(check_graph(g)))
        if len(seen) == count:
            return seen


@pytest.mark.parametrize("motif", MOTIFS, ids=lambda motif: motif.build.__name__)
@pytest.mark.cpu_only("a GPU fuses any chain of elementwise nodes")
def test_each_optimisation_happens_but_not_for_a_near_miss(motif):
    assert any(sightings(motif, None, 4 * EFFORT))
    for flaw in motif.flaws:
        assert not any(sightings(motif, flaw, 2 * EFFORT)), flaw


def test_every_move_can_succeed():
    for move in set(EVERYTHING):
        graphs = (Graph(rng, OPERATORS) for rng in itertools.islice(generators("moves"), 200))
        assert any(g.attempt(move) for g in graphs), move
