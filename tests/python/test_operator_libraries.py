"""How operator libraries are found, which of two wins, and kernels on a device."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import Constant, make_model, node, op_model, run

import tenon

X = np.float32([1, -2, 3])


@pytest.fixture
def folders(build_dir):
    return {
        "example": build_dir / "examples/plugins",
        "rival": build_dir / "tests/plugins/rival",
        "sample": build_dir / "tests/plugins",
    }


@pytest.fixture
def search(folders, monkeypatch):
    """Makes the libraries of the given names the ones that are found, in that order."""

    def set_path(*names):
        monkeypatch.setenv("TENON_PLUGIN_PATH", ":".join(str(folders[name]) for name in names))

    return set_path


def two_scalings():
    """The example's library gives X ** 3, and the rival's gives zeros."""
    nodes = [node("ScaleColumns", [x, "x"], [y], domain="com.example") for x, y in ("xa", "ay")]
    return make_model(nodes, {"x": X})


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("example", "rival", X**3), ("rival", "example", 0 * X)]
)
def test_the_first_of_two_libraries_wins_with_one_warning(search, capfd, first, second, expected):
    search(first, second)
    np.testing.assert_array_equal(run(two_scalings(), {"x": X})[0], expected)
    (warning,) = capfd.readouterr().err.splitlines()
    assert warning.startswith("tenon: warning: ")
    assert f'"{first}" and "{second}" both define com.example.ScaleColumns (version 1)' in warning
    assert f'for cpu; "{first}" is used' in warning


def test_a_clash_over_an_operator_that_the_model_lacks_is_no_warning(search, capfd):
    search("example", "rival", "sample")
    run(*op_model("Copies", [X], domain="sample"))
    assert capfd.readouterr().err == ""


def test_two_copies_of_one_library_are_no_clash(folders, tmp_path, monkeypatch, capfd):
    shutil.copy(folders["example"] / "libtenon_ops_example.so", tmp_path)
    monkeypatch.setenv("TENON_PLUGIN_PATH", f"{tmp_path}:{folders['example']}")
    np.testing.assert_array_equal(run(two_scalings(), {"x": X})[0], X**3)
    assert "both define" not in capfd.readouterr().err


REGISTERING = """
import pathlib, sys, numpy as np, tenon

def result():
    return tenon.InferenceSession("model.onnx").run(None, {"x": np.float32([1, -2, 3])})[0].tolist()

tenon.add_plugin_folder(pathlib.Path(sys.argv[1]))
assert tenon.plugin_folders()[-2] == sys.argv[1]
assert result() == [0, 0, 0]
tenon.register_plugin_file("any name.so")
assert result() == [1, -8, 27]
"""


def test_python_adds_a_folder_and_registers_a_file_that_comes_first(folders, build_dir, tmp_path):
    shutil.copy(folders["example"] / "libtenon_ops_example.so", tmp_path / "any name.so")
    (tmp_path / "model.onnx").write_bytes(two_scalings().SerializeToString())
    # In a process of its own, since what is registered stays.
    result = subprocess.run(
        [sys.executable, "-c", REGISTERING, folders["rival"]],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(build_dir / "python"), "TENON_PLUGIN_PATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert '"example" is used' in result.stderr


def test_python_refuses_bad_paths(tmp_path):
    with pytest.raises(tenon.Error, match=r"absent\.so"):
        tenon.register_plugin_file(tmp_path / "absent.so")
    with pytest.raises(tenon.InvalidArgument, match="NUL"):
        tenon.register_plugin_file("a\0b")
    with pytest.raises(tenon.InvalidArgument, match="empty"):
        tenon.add_plugin_folder("")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("", "expected a shape for each output, or a ShapeRule"),
        ("n", 'expected a shape in brackets, found "n"'),
        ("[m]", '"m" is no axis of an input and no integer attribute'),
        ("[...]", "an output has ..., but no input does"),
        ("[..., ...]", "[..., ...] has ... twice"),
        *(
            (f"[n, {axis}]", f'expected a name, a formula, ? or ..., found "{axis}"')
            for axis in ("", "n +", "(n", "n n", "2n", "n % 2")
        ),
    ],
)
def test_a_library_with_a_wrong_schema_does_not_load(folders, tmp_path, monkeypatch, shape, cause):
    monkeypatch.setenv("RIVAL_SHAPE", shape)
    copy = shutil.copy(folders["rival"] / "libtenon_ops_rival.so", tmp_path)
    with pytest.raises(tenon.Error) as failure:
        tenon.register_plugin_file(copy)
    assert f"the schema of Shaped: {cause}" in str(failure.value)


def on_device(model):
    """With `lazy`, the device does nothing until the host waits for it."""
    model.opset_import.add(domain="sample", version=1)
    providers = [("simulated", {"lazy": True})]
    return tenon.InferenceSession(model.SerializeToString(), providers=providers)


def steps(session):
    return [(step.provider, step.name) for step in session.steps()]


def test_a_kernel_gets_its_providers_memory_and_stream(search):
    search("rival", "sample")
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Mirror", ["a", "w", "offset"], ["b"], domain="rival"),
        node("Add", ["b", "a"], ["y"]),
    ]
    feeds = {"x": X, "offset": np.array(0.5, np.float32)}
    session = on_device(make_model(nodes, feeds, constants={"w": X + 5}))
    # Only x and y cross: the offset stays on the host, and the rest on the device.
    names = ["CopyToDevice", "Neg", "Mirror", "Add", "CopyToHost"]
    assert [name for _, name in steps(session)] == names
    for x in (X, 2 * X):
        (y,) = session.run(None, feeds | {"x": x})
        np.testing.assert_array_equal(y, -x[::-1] * 2 * (X + 5) + 0.5 - x)


@pytest.mark.parametrize(("x", "provider"), [(X, "simulated"), (X[None], "cpu")])
def test_a_library_adds_a_kernel_for_the_nodes_that_it_accepts(search, capfd, x, provider):
    search("sample", "rival")
    model, feeds = op_model("Scale", [x], domain="sample", factor=2.0)
    session = on_device(model)
    assert (provider, "Scale") in steps(session)
    np.testing.assert_array_equal(session.run(None, feeds)[0], 2 * x)
    assert capfd.readouterr().err == ""


def test_a_kernel_that_would_give_another_type_is_passed_over(search):
    search("sample", "rival")
    assert steps(on_device(op_model("Count", [Constant(X)], domain="sample")[0])) == [
        ("cpu", "Count")
    ]
