"""examples/any_backend.cc: one program on each backend, with only TENON_PROVIDERS changed."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from harness import reference
from small_networks import encoder, residual_network

NETWORKS = {
    residual_network: {
        "image": np.sin(np.arange(2 * 3 * 16 * 16)).astype("f").reshape(2, 3, 16, 16)
    },
    encoder: {
        "input_ids": (np.arange(64) * 37 % 1000).reshape(2, 32),
        "attention_mask": np.ones((2, 32), np.int64),
    },
}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("providers", "used"),
    [("cpu", {"cpu"}), ("openvino:fallback=false", {"openvino"}), ("onednn", {"onednn", "cpu"})],
)
def test_each_backend_gives_the_same_answers(build_dir, tmp_path, network, providers, used):
    model = network()
    onnx.save(model, tmp_path / "model.onnx")
    plugins = str(build_dir / "examples/onednn")
    result = subprocess.run(
        [build_dir / "examples/any_backend", tmp_path / "model.onnx"],
        env=os.environ | {"TENON_PLUGIN_PATH": plugins, "TENON_PROVIDERS": providers},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert {line.partition(":")[0] for line in result.stderr.splitlines()} == used
    (expected,) = reference(model, NETWORKS[network])
    answers = np.array(result.stdout.split(), np.float32)
    np.testing.assert_allclose(answers, expected.ravel(), rtol=1e-4, atol=1e-5)
