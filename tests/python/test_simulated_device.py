"""The simulated device does what other tests rely on. tests/core has its checks of the host."""

import numpy as np
import pytest
from harness import parse, reference

X = np.arange(7, dtype=np.float32)
# With Neg on the CPU, values cross in both directions.
SANDWICH = parse("(float[7] x) => (y) { a = Mul(x, x) b = Neg(a) y = Add(b, x) }")


@pytest.mark.parametrize("skip", ["", "upload", "download", "wait_for_event"])
def test_a_missing_copy_or_wait_gives_a_wrong_answer(simulator, rng, skip):
    x = rng.standard_normal(7, np.float32)
    session = simulator.load(SANDWICH, exclude_ops="Neg", lazy=True, skip=skip)
    (y,) = session.run(None, {"x": x})
    assert np.array_equal(y, x - x * x) == (skip == "")


def test_memory_that_nothing_wrote_is_nan(simulator):
    (y,) = simulator.load(SANDWICH, skip="upload").run(None, {"x": X})
    assert np.isnan(y).all()


def test_a_seed_and_a_share_choose_the_nodes(simulator):
    chain = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(60))
    model = parse(f"(float[7] v0) => (v60) {{ {chain} }}")

    def taken(**options):
        steps = simulator.load(model, **options).steps()
        return {name for step in steps if step.provider == "simulated" for name in step.nodes}

    assert (len(taken(share=0)), len(taken(share=100))) == (0, 60)
    half = taken(share=50, seed=1)
    assert 15 < len(half) < 45
    assert half == taken(share=50, seed=1) != taken(share=50, seed=2)


@pytest.mark.parametrize("spoiled", ["Sin", "b"])
def test_one_operator_or_node_can_be_spoiled(simulator, spoiled):
    model = parse("(float[7] x) => (a, b) { a = Neg(x) b = Sin(x) }")
    right = reference(model, {"x": X})
    a, b = simulator.load(model, wrong=spoiled).run(None, {"x": X})
    np.testing.assert_array_equal(a, right[0])
    assert (abs(b - right[1]) > 0.9).all()
    a, b = simulator.load(model, nan=spoiled).run(None, {"x": X})
    assert np.isnan(a).sum() == 0
    assert np.isnan(b).sum() == 1
