"""`import onnxruntime`, when it stands for Tenon."""

import os
import sys
from pathlib import Path

import child
import numpy as np
import onnx
import pytest
from harness import make_model, node

import tenon

W = np.arange(12, dtype=np.float32).reshape(3, 4)
MODEL = make_model(
    [node("MatMul", ["x", "w"], ["y"])], {"x": W[:1, :3]}, constants={"w": W}, opset=17
)
MODEL.ir_version = 8
MODEL.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [1, 4]))
ALIAS = "import tenon; tenon.alias_onnxruntime()"

APPLICATION = """
import importlib.metadata, multiprocessing, subprocess, sys
import onnxruntime as ort
import onnxruntime.backend
from onnxruntime.capi._pybind_state import SessionOptions
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def work(x):
    session = ort.InferenceSession("m.onnx", SessionOptions())
    try:
        session.run(None, {})
    except ort.capi.onnxruntime_pybind11_state.InvalidArgument as error:
        assert isinstance(error, InvalidArgument)
    is_original_loaded = "pybind11_state" in open("/proc/self/maps").read()
    return session.run(None, {"x": x})[0].tolist(), session.steps()[0].provider, is_original_loaded

if __name__ == "__main__":
    assert ort.__version__ == importlib.metadata.version("onnxruntime") == "1.29.0"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(work([[1, 0, 0]]), pool.apply(work, ([[0, 1, 0]],)))
    subprocess.check_call([sys.executable, "-c", "from onnxruntime import __tenon_version__"])
"""
ANSWER = "([[0.0, 1.0, 2.0, 3.0]], 'cpu', False) ([[4.0, 5.0, 6.0, 7.0]], 'cpu', False)"


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")


@pytest.fixture
def without_original(tmp_path, monkeypatch):
    """A Python that has all of this one's packages but onnxruntime."""
    home = tmp_path / "venv"
    site = home / f"lib/python3.{sys.version_info.minor}/site-packages"
    site.mkdir(parents=True)
    for entry in Path(np.__file__).parents[1].iterdir():
        if not entry.name.startswith("onnxruntime"):
            (site / entry.name).symlink_to(entry)
    (home / "bin").mkdir()
    (home / "bin/python").symlink_to(real := os.path.realpath(sys.executable))
    (home / "pyvenv.cfg").write_text(f"home = {os.path.dirname(real)}\n")
    monkeypatch.setattr(sys, "executable", str(home / "bin/python"))


def test_one_call_reaches_the_program_and_its_children(tmp_path):
    assert child.run(tmp_path, ALIAS + APPLICATION) == ANSWER


def test_onnxruntime_need_not_be_installed(tmp_path, without_original):
    assert (
        child.run(tmp_path, "import importlib.util as u; print(u.find_spec('onnxruntime'))")
        == "None"
    )
    helper = """
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert TypeHelper.get_io_numpy_type_map(ort.InferenceSession("m.onnx"))["y"].__name__ == "float32"
"""
    assert child.run(tmp_path, ALIAS + APPLICATION + helper) == ANSWER


def test_the_command_needs_no_change_and_no_path(tmp_path, build_dir, sdk):
    command = [build_dir / "bin/tenon", "exec", "--"]
    assert child.run(tmp_path, APPLICATION, before=command, PYTHONPATH="") == ANSWER
    # An install without the Python package must not let the program run on the original.
    failed = sdk.execute(
        sdk.prefix / "bin/tenon",
        "exec",
        "--",
        sys.executable,
        "-c",
        "import onnxruntime",
        PYTHONPATH="",
    )
    assert failed.returncode == 1 and "install the wheel tenon-runtime" in failed.stderr


def test_only_the_alias_skips_a_provider_and_only_before_another(tmp_path):
    program = f"""
        {ALIAS}
        import onnxruntime as ort
        cpu = ("CPUExecutionProvider", {{"device_id": 0}})
        session = ort.InferenceSession("m.onnx", providers=["CoreMLExecutionProvider", cpu])
        print(session.get_providers())
        for module, providers in [(ort, ["CoreMLExecutionProvider"]), (tenon, ["coreml", "cpu"])]:
            try:
                module.InferenceSession("m.onnx", providers=providers)
            except tenon.EPFail:
                print("refused")
    """
    output, errors = child.finish(child.start(tmp_path, program))
    assert output.split() == ["['CPUExecutionProvider']", "refused", "refused"]
    assert "program.py:5: UserWarning: tenon: skipping CoreMLExecutionProvider" in errors
    assert "libtenon_coreml.so" in errors


def test_the_originals_quantiser_calibrates_on_tenon(tmp_path):
    program = f"""
        {ALIAS}
        import numpy as np, onnxruntime as ort
        from onnxruntime.quantization import quantize_static
        class Reader:
            feeds = iter([{{"x": np.float32([[0, 0.5, 1]])}}])
            def get_next(self):
                return next(self.feeds, None)
        quantize_static("m.onnx", "q.onnx", Reader())
        print(ort.InferenceSession("q.onnx").run(None, {{"x": [[0, 0, 1]]}})[0].round())
        print("pybind11_state" in open("/proc/self/maps").read())
    """
    assert child.run(tmp_path, program) == "[[ 8.  9. 10. 11.]]\nFalse"


def test_a_package_finds_the_c_library_where_the_original_has_it(tmp_path):
    program = """
        import ctypes, glob, importlib.util, sys
        folder = importlib.util.find_spec("onnxruntime").submodule_search_locations[0]
        (path,) = glob.glob(folder + "/capi/libonnxruntime.so*")
        get_base = ctypes.CDLL(path).OrtGetApiBase
        get_base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p) * 2)
        print(get_base().contents[1]().decode(), "tenon" in sys.modules)
    """
    path = Path(tenon.plugin_folders()[-1]).with_name("compat") / "python"
    assert child.run(tmp_path, program, PYTHONPATH=path) == "1.29.0 False"


def test_it_is_refused_once_the_original_is_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", os)
    with pytest.raises(tenon.Fail, match="imported already"):
        tenon.alias_onnxruntime()
