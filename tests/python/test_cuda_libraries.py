"""The calls into cuBLASLt and cuDNN, against stand-ins that compute what they are told to."""

import json

import numpy as np
import pytest
from harness import Constant, op_model, parse, random_array, reference, run
from small_networks import residual_network
from test_gpu_kernels import ERRORS, EVERY_FLOAT, wide

import tenon

NETWORK = residual_network()
IMAGE = {"image": random_array(np.random.default_rng(0), [2, 3, 16, 16])}


@pytest.fixture
def libraries(gpu):
    if not list(gpu.stand_ins.glob("libcudnn.*")):
        pytest.skip("built without the headers of CUDA and cuDNN")
    return gpu.stand_ins


def check_network(gpu, libraries, **options):
    """Gives the calls of one optimised run."""
    expected = reference(NETWORK, IMAGE)
    session = gpu.check(NETWORK, IMAGE, expected, atol=1e-5, libraries=libraries, **options)
    gpu.counts()
    session.run(None, IMAGE)
    return {what: count for what, count in gpu.counts().items() if what.startswith("cu")}


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({}, {"cublas": 4, "cudnn": 2}),
        ({"cudnn": "off"}, {"cublas": 4}),
        ({"cublas": "off", "cudnn": "on"}, {"cudnn": 2}),
        ({"use_tf32": 1}, {"cublas in tf32": 4, "cudnn in tf32": 2}),
    ],
    ids=str,
)
def test_options_choose_the_libraries_and_their_precision(gpu, libraries, options, calls):
    """The three pointwise convolutions are products."""
    assert check_network(gpu, libraries, **options) == calls


@EVERY_FLOAT
@pytest.mark.parametrize("turns", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
def test_products_in_every_orientation(gpu, libraries, rng, dtype, turns):
    a, b, c = (random_array(rng, shape, dtype) for shape in ([5, 7], [7, 9], [9]))
    inputs = [a.T if turns[0] else a, b.T if turns[1] else b, c]
    model, feeds = op_model("Gemm", inputs, transA=turns[0], transB=turns[1], alpha=0.5)
    y = (wide(a) @ wide(b) / 2 + wide(c)).astype(dtype)
    gpu.check(model, feeds, [y], rtol=ERRORS[dtype], atol=ERRORS[dtype], libraries=libraries)
    assert gpu.counts()["cublas"] == 2


@pytest.mark.parametrize("ending", ["Relu", 'Gelu<approximate = "tanh">', "Gelu", "Sigmoid"])
def test_a_bias_a_residual_and_an_activation(gpu, libraries, rng, ending):
    model = parse(f"""(float[2, 4, 8] x, float[8, 8] w, float[2, 4, 8] r) => (y)
      <float[8] b = {{1, -2, 3, -4, 0, 1, 2, -1}}> {{
      p = MatMul(x, w)  q = Add(p, b)  s = Add(q, r)  y = {ending}(s)
    }}""")
    shapes = {"x": [2, 4, 8], "w": [8, 8], "r": [2, 4, 8]}
    feeds = {name: random_array(rng, shape) for name, shape in shapes.items()}
    gpu.check(model, feeds, reference(model, feeds), atol=1e-5, libraries=libraries)
    assert gpu.counts()["cublas"] == 2


@pytest.mark.parametrize(
    ("a", "b", "calls"),
    [([3, 4, 8], [3, 8, 2], 2), ([4, 8], [3, 8, 2], 2), ([3, 3, 3], [3, 3, 3], 0)],
    ids=["stacks", "a shared matrix", "misaligned"],
)
def test_stacks_of_products(gpu, libraries, rng, a, b, calls):
    a, b = random_array(rng, a), random_array(rng, b)
    gpu.check(*op_model("MatMul", [a, b]), [a @ b], atol=1e-5, libraries=libraries)
    assert gpu.counts()["cublas"] == calls


@EVERY_FLOAT
@pytest.mark.parametrize(
    ("attributes", "calls"),
    [
        ({"pads": [1, 2, 1, 2], "strides": [2, 1], "dilations": [1, 2]}, 1),
        ({"pads": [0, 0, 1, 1]}, 0),
    ],
    ids=["symmetric", "lopsided"],
)
def test_convolutions(gpu, libraries, rng, dtype, attributes, calls):
    x, w, b = (random_array(rng, s, dtype) for s in ([2, 16, 6, 7], [16, 8, 3, 2], [16]))
    (y,) = reference(*op_model("Conv", [wide(x), wide(w), wide(b)], group=2, **attributes))
    model, feeds = op_model("Conv", [x, Constant(w), Constant(b)], group=2, **attributes)
    error = ERRORS[dtype]
    gpu.check(model, feeds, [y.astype(dtype)], rtol=error, atol=error, libraries=libraries)
    assert gpu.counts()["cudnn"] == calls


@pytest.mark.parametrize("fault", ["unsupported in plan", "unsupported in run"])
def test_our_kernels_take_what_a_library_does_not_support(gpu, libraries, monkeypatch, fault):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    assert check_network(gpu, libraries) == {}


@pytest.mark.parametrize(("off", "call"), [("cublas", "cudnnConv"), ("cudnn", "cublasLtMatmul")])
def test_any_other_failure_names_the_call(gpu, libraries, monkeypatch, off, call):
    session = gpu.load(NETWORK, libraries=libraries, **{off: "off"})
    for _ in range(3):  # The second is being recorded.
        monkeypatch.setenv("STAND_IN_FAULT", "failure")
        with pytest.raises(tenon.Error, match=call):
            session.run(None, IMAGE)
    monkeypatch.delenv("STAND_IN_FAULT")
    np.testing.assert_allclose(session.run(None, IMAGE), run(NETWORK, IMAGE), atol=1e-5)


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("", "cuDNN is missing: .*libcudnn.so", "install that cuDNN"),
        ("old cudnn", "cuDNN does not match: .* found 7 for", "the expected build of cuDNN"),
        ("cudnn for old cuda", "cuDNN does not match: .* for CUDA 11", "the expected build"),
    ],
)
def test_a_missing_or_mismatched_cudnn(gpu, libraries, monkeypatch, capfd, cli, fault, cause, fix):
    folder = libraries if fault else cli.folder
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with pytest.raises(tenon.Error, match=cause):
        gpu.load(NETWORK, libraries=folder, cudnn="on")

    assert "cudnn" not in check_network(gpu, folder)
    assert "using Tenon's own kernels, which may be slower: cuDNN" in capfd.readouterr().err

    cli.environment |= {"STAND_IN_FAULT": fault, "STAND_IN_FOLDER": str(folder)}
    plugin = libraries.parent / "libtenon_emulated.so"
    report = json.loads(cli.execute("doctor", "emulated", "--plugin", plugin, "--json").stdout)
    assert report["ok"] and fix in report["plugins"][-1]["fixes"][-1]


def test_a_library_is_not_opened_until_it_is_needed(gpu, libraries, tmp_path, capfd):
    gpu.check(*op_model("Neg", [np.ones(1, np.float32)]), [np.float32([-1])], libraries=tmp_path)
    assert capfd.readouterr().err == ""
    with pytest.raises(tenon.Error, match='option "cudnn": expected auto, on or off'):
        gpu.load(NETWORK, libraries=libraries, cudnn="yes")
