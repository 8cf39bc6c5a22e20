"""tenon.ray without a cluster."""

from pathlib import Path

import numpy as np
import ray

import tenon
import tenon.ray

MODEL = Path(__file__).resolve().parents[2] / "examples/digits/model.onnx"


def test_it_starts_ray_by_itself():
    assert not ray.is_initialized()
    try:
        tenon.ray.connect(num_cpus=2)
        assert len(ray.nodes()) == 1
        pixels = np.random.default_rng(0).integers(0, 17, (10, 1, 8, 8))
        results = tenon.ray.predict(ray.data.from_numpy(pixels), MODEL, columns={"pixels": "data"})
        (found,) = results.take_batch(10).values()
    finally:
        ray.shutdown()
    (expected,) = tenon.InferenceSession(MODEL).run(None, {"pixels": pixels.astype(np.float32)})
    np.testing.assert_allclose(found, expected, atol=1e-6)
