"""Files that are not models, models that cannot run, and inputs that do not fit."""

import gzip
import io
import pickle
import re
import zipfile

import numpy as np
import onnx
import pytest
from harness import assert_same, make_model, make_session, node

import tenon

X = np.arange(128, dtype=np.float32).reshape(2, 64)
WEIGHTS = np.linspace(-1, 1, 64 * 64, dtype=np.float32).reshape(64, 64)


def good_model():
    nodes = [node("Gather", ["w", "rows"], ["picked"], "pick"), node("Add", ["x", "picked"], ["y"])]
    inputs = {"x": X, "rows": np.array([3, 5])}
    shapes = {"x": ["batch", 64], "rows": ["batch"]}
    return make_model(nodes, inputs, constants={"w": WEIGHTS}, shapes=shapes)


def assert_works(session):
    assert_same(session.run(None, {"x": X, "rows": np.array([3, 5])})[0], X + WEIGHTS[[3, 5]])


def refusal(kind, source):
    """The message with which loading fails. It must be one line."""
    with pytest.raises(kind) as caught:
        tenon.InferenceSession(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


# ---- Files ----


def zip_checkpoint():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": [1.0]}, protocol=2))
    return stream.getvalue()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64)
NOT_MODELS = {
    "empty": b"",
    "Git LFS pointer": LFS_POINTER,
    "zip archive, such as a PyTorch checkpoint": zip_checkpoint(),
    "pickle, such as a PyTorch checkpoint": pickle.dumps({"weight": [1.0]}, protocol=2),
    "gzip": gzip.compress(good_model().SerializeToString(), mtime=0),
    "safetensors": (64).to_bytes(8, "little") + b"{}".ljust(64),
    "HTML": b"<!DOCTYPE html>\n<title>Not found</title>\n",
    "JSON": b'{"model_type": "bert"}\n',
    "another kind": onnx.numpy_helper.from_array(X).SerializeToString(),
}


@pytest.mark.parametrize("found", NOT_MODELS)
def test_says_what_a_file_is_instead(tmp_path, found):
    path = tmp_path / "model.onnx"
    path.write_bytes(NOT_MODELS[found])
    expected = f"expected an ONNX model, found .*{found}"
    assert re.search(expected, refusal(tenon.InvalidProtobuf, NOT_MODELS[found]))
    assert re.search(f"{re.escape(str(path))}.*{expected}", refusal(tenon.InvalidProtobuf, path))


def test_missing_file_and_folder(tmp_path):
    path = tmp_path / "absent.onnx"
    assert str(path) in refusal(tenon.NoSuchFile, path)
    assert "expected a file, found a folder" in refusal(tenon.InvalidProtobuf, tmp_path)


def test_cut_file(tmp_path):
    whole = good_model().SerializeToString()
    path = tmp_path / "model.onnx"
    path.write_bytes(whole[:5000])
    message = refusal(tenon.InvalidProtobuf, path)
    assert re.search(r"cut short: expected at least \d+ bytes, found 5000", message)
    for length in [*range(100), *range(len(whole) - 100, len(whole))]:
        assert "expected" in refusal(tenon.Error, whole[:length])


# ---- Graphs ----


def serialized(nodes, **options):
    return make_model(nodes, {"x": X}, **options).SerializeToString()


@pytest.mark.parametrize(
    ("op", "domain"), [("ReorderInput", "com.microsoft.nchwc"), ("EPContext", "com.microsoft")]
)
def test_a_model_that_onnxruntime_made_for_one_machine(op, domain):
    message = refusal(tenon.NotImplemented, serialized([node(op, ["x"], ["y"], domain=domain)]))
    assert op in message
    assert "use the model that it was made from" in message


def test_a_provider_of_onnxruntimes_is_named_as_such(tmp_path):
    library = tmp_path / "libonnxruntime_providers_cuda.so"
    library.touch()
    with pytest.raises(tenon.Error, match="a provider of ONNX Runtime's"):
        tenon.register_plugin_file(library)


def test_unknown_operators_are_listed_together():
    nodes = [
        node("Frobnicate", ["x"], ["a"], "first"),
        node("Relu", ["a"], ["b"]),
        node("Frobnicate", ["b"], ["c"], "second"),
        node("Twist", ["c"], ["d"], "third", domain="com.example"),
        node("Gelu", ["d"], ["y"], "too_new"),
    ]
    message = refusal(tenon.NotImplemented, serialized(nodes, opset=17))
    for part in (
        "Frobnicate",
        '"first" and 1 more',
        "com.example",
        "Twist",
        "Gelu (not in opset 17",
    ):
        assert part in message
    assert "Relu" not in message


@pytest.mark.parametrize(
    ("nodes", "options", "match"),
    [
        ([node("Relu", ["ghost"], ["y"], "n")], {}, 'Relu "n".*"ghost"'),
        ([node("Relu", ["x"], ["y"])], {"outputs": ["ghost"]}, '"ghost"'),
        ([node("Relu", ["x"], ["y"]), node("Neg", ["x"], ["y"])], {}, '"y"'),
        ([node("Relu", ["y"], ["a"]), node("Neg", ["a"], ["y"])], {}, "cycle"),
        ([node("Add", ["x"], ["y"], "n")], {}, 'Add "n".*input'),
        ([node("Concat", ["x", "x"], ["y"], "n")], {}, 'Concat "n".*"axis"'),
        ([node("Relu", ["x"], ["y"])], {"opset": 999}, "found opset 999"),
    ],
)
def test_broken_graphs(nodes, options, match):
    assert re.search(match, refusal(tenon.Error, serialized(nodes, **options)))


def test_weight_of_the_wrong_size():
    model = good_model()
    model.graph.initializer[0].dims[0] = 65
    message = refusal(tenon.InvalidGraph, model.SerializeToString())
    assert re.search(f'"w".*{65 * 64 * 4}.*{WEIGHTS.nbytes}', message)


# ---- External data ----


@pytest.fixture
def save_external(tmp_path):
    """Saves the good model in a folder of its own, with some entries for its weight replaced."""

    def save(**entries):
        path = tmp_path / "model" / "model.onnx"
        path.parent.mkdir()
        for folder in (path.parent, tmp_path):
            (folder / "weights.bin").write_bytes(WEIGHTS.tobytes())
        model = good_model()
        weight = model.graph.initializer[0]
        weight.ClearField("raw_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in ({"location": "weights.bin"} | entries).items():
            weight.external_data.add(key=key, value=str(value))
        path.write_bytes(model.SerializeToString())
        return path

    return save


def test_external_data_may_be_overwritten_once_loaded(save_external):
    path = save_external()
    session = tenon.InferenceSession(path)
    path.with_name("weights.bin").write_bytes(b"")
    assert_works(session)
    assert '"weights.bin" is cut short' in refusal(tenon.InvalidGraph, path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, '"absent.bin": expected it in'),
        ({"location": "../weights.bin"}, "inside the model's folder"),
        ({"location": ""}, "expected a relative path"),
        ({"offset": 4}, "cut short"),
        ({"offset": 2**64 - 1}, "cut short"),
        ({"offset": -4}, 'found "-4"'),
        ({"length": 12}, "found 12"),
    ],
    ids=str,
)
def test_bad_external_data(save_external, entries, cause):
    message = refusal(tenon.Error, save_external(**entries))
    assert '"w"' in message
    assert cause in message


def test_external_data_needs_a_path(save_external):
    assert "load it by path" in refusal(tenon.InvalidArgument, save_external().read_bytes())


# ---- Inputs ----

ROWS = np.array([3, 5])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"X": X, "rows": ROWS}, 'no input "X"; its inputs are "x", "rows"'),
        ({"x": X}, 'missing input: "rows"'),
        ({"x": X, "rows": None}, 'missing input: "rows"'),
        ({"x": X.astype(float), "rows": ROWS}, "expected float32[batch, 64], found float64[2, 64]"),
        ({"x": X[0], "rows": ROWS}, 'input "x": expected float32[batch, 64], found float32[64]'),
        ({"x": X[:, :9], "rows": ROWS}, "expected float32[batch, 64], found float32[2, 9]"),
        (
            {"x": X, "rows": np.array(["3", "5"])},
            'input "rows": expected int64[batch], found string[2]',
        ),
        ({"x": X, "rows": [[1], [2, 3]]}, 'input "rows": expected an array'),
        ({"x": X, "rows": [1, 2, 3]}, '"batch" is 2 in input "x" but 3 in input "rows"'),
        ({"x": X, "rows": [0, 64]}, 'Gather "pick": input "indices": expected indices from -64'),
    ],
)
def test_a_bad_input_leaves_the_session_usable(feeds, message):
    session = make_session(good_model())
    for _ in range(2):
        with pytest.raises(tenon.InvalidArgument, match=re.escape(message)):
            session.run(None, feeds)
        assert_works(session)


def test_unknown_output():
    session = make_session(good_model())
    with pytest.raises(tenon.InvalidArgument, match='no output "picked"; its outputs are "y"'):
        session.run(["picked"], {"x": X, "rows": ROWS})
    assert_works(session)
