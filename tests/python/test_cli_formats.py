"""The tensor files that `tenon run` reads and saves, against NumPy, onnx and json."""

import io
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli_harness import echo_model
from harness import assert_same, onnx_type, random_array
from onnx import helper, numpy_helper

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NARROW_TYPES = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn",
    "int4",
    "uint4",
]
STRINGS = np.array([["", "naïve", "日本語"], ['"\\\n', "😀", "plain"]], object)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def arrays(rng):
    """One of each type that NumPy has, and the shapes at the edges."""
    by_type = {np.dtype(code).name: random_array(rng, (2, 3, 4), code) for code in NUMPY_TYPES}
    return by_type | {"text": STRINGS, "scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4")}


def storable(array):
    return array.astype(str) if array.dtype == object else array


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npz(save=np.savez, /, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def listed(array):
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return array.tolist()


def assert_echoed(cli, arrays, *files, **options):
    """The files must hold exactly these arrays."""
    model = cli.write("m.onnx", echo_model(arrays))
    cli.text("run", model, *files, "-o", "out.npz", **options)
    with np.load(cli.folder / "out.npz") as saved:
        assert list(saved) == [f"{name}_out" for name in arrays]
        for name, array in arrays.items():
            actual, expected = saved[f"{name}_out"], storable(array)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("version", "order", "byte_order"),
    [((1, 0), "C", "<"), ((1, 0), "F", ">"), ((2, 0), "F", "<"), ((3, 0), "C", ">")],
)
def test_npy(cli, arrays, version, order, byte_order):
    files = []
    for name, array in arrays.items():
        stored = storable(array).astype(storable(array).dtype.newbyteorder(byte_order), order)
        files.append(cli.write(f"{name}.npy", npy(stored, version)))
    assert_echoed(cli, arrays, *files)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(cli, arrays, save):
    arrays["large"] = np.arange(300_000, dtype=np.int64)  # It takes several rounds to inflate.
    content = npz(save, **{name: storable(array) for name, array in arrays.items()})
    assert_echoed(cli, arrays, cli.write("all.npz", content))


@pytest.mark.parametrize("raw", [True, False])
def test_tensor_proto(cli, arrays, raw):
    files = []
    for name, x in arrays.items():
        typed = helper.make_tensor(name, onnx_type(x.dtype), x.shape, x.flatten())
        tensor = numpy_helper.from_array(x, name) if raw else typed
        files.append(cli.write(f"{len(files)}.pb", tensor))
    assert_echoed(cli, arrays, *files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json(cli, arrays, encoding):
    text = json.dumps({name: listed(x) for name, x in arrays.items()}, ensure_ascii=False)
    assert_echoed(cli, arrays, cli.write("all.json", text.encode(encoding)))


def test_json_keeps_the_extremes(cli):
    arrays = {
        "a": np.array([2**63 - 1, -(2**63), 3, 1000]),
        "b": np.array([2**64 - 1], np.uint64),
        "c": np.array([np.nan, np.inf, -np.inf, 1e-45], np.float32),
    }
    text = f"""{{"a": [{2**63 - 1}, {-(2**63)}, 3.0, 1e3], "b": [{2**64 - 1}],
                "c": ["NaN", "Infinity", "-Infinity", 1e-45]}}"""
    assert_echoed(cli, arrays, cli.write("x.json", text))


@pytest.mark.parametrize(
    "content",
    [npy(X), npz(arr_0=X), json.dumps(X.tolist()).encode(), b"\n  [[0, 1, 2], [3, 4, 5]]"],
    ids=["npy", "npz", "json", "indented json"],
)
def test_a_pipe_is_known_by_its_content(cli, content):
    assert_echoed(cli, {"x": X}, "/dev/stdin", input=content)


def test_saving_as_json_or_to_a_folder(cli, arrays):
    model = cli.write("m.onnx", echo_model(arrays))
    given = cli.write("in.npz", npz(**{name: storable(x) for name, x in arrays.items()}))
    cli.text("run", model, given, "--save", "out.json")
    as_json = json.loads((cli.folder / "out.json").read_text())
    saved = cli.json("run", model, given, "--save", "new/folder/")["saved"]
    assert saved == [f"new/folder/{name}_out.npy" for name in arrays]
    for (name, array), path in zip(arrays.items(), saved, strict=True):
        assert_same(np.load(cli.folder / path), storable(array), rtol=0, atol=0)
        scalars = array.real.dtype
        assert np.array(as_json[f"{name}_out"], scalars).tolist() == listed(array)


@pytest.mark.parametrize("name", NARROW_TYPES)
def test_every_value_of_a_narrow_type_goes_between_json_and_tensor_proto(cli, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    x = np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        x = x[np.isfinite(x.astype(np.float64))]
    numbers = x.astype(np.float64).tolist()
    model = cli.write("m.onnx", echo_model({"x": x}, opset=24))

    cli.text("run", model, cli.write("x.json", json.dumps(numbers)), "-o", "y.pb")
    tensor = onnx.load_tensor(cli.folder / "y.pb")
    assert tensor.name == "x_out"
    assert numpy_helper.to_array(tensor).tobytes() == x.tobytes()
    cli.text("run", model, "x=y.pb", "-o", "y.json")
    assert json.loads((cli.folder / "y.json").read_text()) == {"x_out": numbers}
    assert "NumPy has no" in cli.error("run", model, "x.json", "-o", "y.npy")


def with_header(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode()


def archive(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        file.writestr(name, content)
    return stream.getvalue()


def listed_repeatedly(content, times):
    """An archive of one member, whose directory names it again and again."""
    start, end = content.rindex(b"PK\1\2"), content.rindex(b"PK\5\6")
    directory = content[start:end] * times
    last = struct.pack("<4s4xHHII2x", b"PK\5\6", times, times, len(directory), start)
    return content[:start] + directory + last


BAD_FILES = [
    ("x.npy", b"", "the file is empty"),
    ("x.npy", b"1,2,3", "expected a .npy file"),
    ("x.npy", npy(X)[:-1], "expected 6 elements of 4 bytes"),
    ("x.npy", npy(np.array([{}])), "pickled"),
    ("x.npy", npy(np.zeros(2, "f4,f4")), "structured"),
    ("x.npy", npy(np.zeros(2, "M8[s]")), "expected a dtype that ONNX has"),
    (
        "x.npy",
        with_header(f"{{'descr': '<f4', 'fortran_order': True, 'shape': ({2**62}, 8)}}"),
        "too large",
    ),
    ("x.npz", npz(x=X)[:-30], "no directory"),
    ("x.npz", npz(x=X).replace(X.tobytes(), (X + 1).tobytes()), "checksum"),
    ("x.npz", archive("data.pkl", "."), 'found "data.pkl"'),
    ("x.npz", listed_repeatedly(npz(x=X), 100), "members are larger than the file"),
    ("x.npz", npz(w=X), 'no input "w"; its inputs are "x"'),
    ("x.pb", numpy_helper.from_array(X).SerializeToString()[:-1], "cut short"),
    ("x.pb", onnx.TensorProto(dims=[2, 3], data_type=1, float_data=[1]), "expected 24 bytes"),
    ("x.pb", onnx.TensorProto(dims=[2, 3], data_type=1, data_location=1), "external data"),
    ("x.json", "[[1, 2, 3], [4, 5]]", "at [1]: ragged lists: expected 3 items, found 2"),
    ("x.json", '{"x": [[1, "2"]]}', 'at "x"[0][1]: expected float32, found the string "2"'),
    ("x.json", "[[null]]", "found null"),
    ("x.json", "[[1e39]]", "out of range for float32"),
    ("x.json", "[[NaN]]", "in quotes"),
    ("x.json", "[[1, 2, 3],\n[4 5", "line 2"),
    ("x.json", "[" * 100_000, "nested more than 64"),
    ("x.json", '{"x": [1], "x": [2]}', "given twice"),
    ("x.json", "{}", "found none"),
    ("x.csv", "1,2,3", "expected a .npy, .npz, .pb or .json file"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[c for *_, c in BAD_FILES])
def test_a_bad_file_is_named_with_its_fault(cli, name, content, cause):
    message = cli.error("run", cli.write("m.onnx", echo_model({"x": X})), cli.write(name, content))
    assert name in message
    assert cause in message


@pytest.mark.parametrize("number", ["1.5", "256", "-1", "true"])
def test_json_never_rounds_or_wraps_an_integer(cli, number):
    model = cli.write("m.onnx", echo_model({"x": np.zeros(1, np.uint8)}))
    message = cli.error("run", model, cli.write("x.json", f"[{number}]"))
    assert f"expected uint8 (a whole number from 0 to 255), found {number}" in message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.npy", npy(X)),
        ("x.npz", npz(np.savez_compressed, x=X)),
        ("x.pb", numpy_helper.from_array(X, "x").SerializeToString()),
    ],
    ids=["npy", "npz", "pb"],
)
def test_a_damaged_file_never_crashes(cli, rng, name, content):
    model = cli.write("m.onnx", echo_model({"x": X}))
    for _ in range(10):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, len(content), 2)] = rng.integers(0, 256, 2)
        result = cli.execute("run", model, cli.write(name, damaged.tobytes()))
        assert result.returncode == 0 or result.stderr.startswith(b"tenon: ")
