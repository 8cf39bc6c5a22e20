"""The wheels, made from the release build and installed outside the checkout."""

import itertools
import json
import re
import subprocess
import sys
import zipfile

import onnx.parser
import pytest

from scripts import wheels as packaging

SYSTEM_LIBRARIES = r"(ld-linux.*|lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+))\.so"


@pytest.fixture(scope="module")
def wheels(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    names = packaging.possible_wheels(build_dir)
    assert {"runtime", "openvino", "rocm", "ops"} <= set(names)
    return {name: packaging.make(name, build_dir, folder) for name in names}


@pytest.fixture(scope="module")
def core(venv, wheels):
    venv.pip("install", wheels["runtime"])
    return venv


def files_of(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")}


def test_the_core_runs_a_model_from_python_and_from_the_command(core):
    core.check_python()
    core.check_command(core.tenon)
    assert list(core.providers(core.tenon)) == ["cpu"]
    program = """
import importlib.metadata, tenon
assert tenon.__version__ == importlib.metadata.version("tenon-runtime")
assert tenon.verify("model.onnx") and tenon.explain("model.onnx", run=False).html
"""
    core.run(core.python, "-c", program)


def test_exec_gives_a_program_tenon_for_onnxruntime(core):
    program = (
        "import onnxruntime; print(onnxruntime.InferenceSession('model.onnx').steps()[0].provider)"
    )
    assert core.run(core.tenon, "exec", "--", core.python, "-c", program) == "cpu"
    version = "import importlib.metadata; print(importlib.metadata.version('onnxruntime'))"
    assert core.run(core.tenon, "exec", "--", core.python, "-c", version) == "1.29.0"
    assert "No module named 'onnxruntime'" in core.execute(core.python, "-c", program).stderr


def test_the_core_loads_nothing_but_its_own_files_and_the_systems_basics(core):
    model = '<ir_version: 10, opset_import: ["": 21]> g (double[2, 2] x) => (y) {y = MatMul(x, x)}'
    onnx.save(onnx.parser.parse_model(model), core.folder / "square.onnx")
    program = """
import json, numpy
def loaded():
    return {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}
before = loaded()
import tenon
(y,) = tenon.InferenceSession("square.onnx").run(None, {"x": numpy.array([[1.0, 2], [3, 4]])})
assert y.tolist() == [[7, 10], [15, 22]]
print(json.dumps(sorted(loaded() - before)))
"""
    loaded = json.loads(core.run(core.python, "-c", program))
    assert str(core.site / "tenon/lib/tenon/libtenon-openblas.so") in loaded
    outside = [
        path for path in loaded if not path.startswith(str(core.site)) and "lib-dynload" not in path
    ]
    assert [path for path in outside if not re.search(f"/{SYSTEM_LIBRARIES}", path)] == []


def test_the_core_is_small_states_its_glibc_and_has_its_notices(wheels):
    wheel = wheels["runtime"]
    assert wheel.stat().st_size <= 25e6
    tag = re.search(r"manylinux_2_\d+", wheel.name)[0]
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert tag in shown.split("platform tag")[1].split(".\n")[0]
    notices = [name for name in files_of(wheel) if re.search("copyright|LICENSE", name)]
    for library in [
        "onnx",
        "nanobind",
        "protobuf",
        "re2",
        "utf8proc",
        "openblas",
        "gfortran",
        "fmt",
        "hwy",
    ]:
        assert any(library in name for name in notices), library
    assert {"tenon/py.typed", "tenon/_native.pyi", "tenon/include/tenon/plugin.h"} <= files_of(
        wheel
    )


def test_a_program_builds_against_the_wheels_sdk(core):
    (project := core.folder / "project").mkdir()
    (project / "main.c").write_text(
        "#include <tenon/tenon.h>\nint main(void) { return !TenonGetApi(); }"
    )
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.22)
        project(Program C CXX)
        find_package(Tenon REQUIRED)
        add_executable(program main.c)
        target_link_libraries(program Tenon::tenon)""")
    core.run(
        "cmake", "-GNinja", "-S", project, "-B", project, f"-DCMAKE_PREFIX_PATH={core.site}/tenon"
    )
    core.run("cmake", "--build", project)
    core.run(project / "program")


def test_each_wheel_owns_only_its_files_and_knows_no_folder_of_the_build(wheels, tmp_path):
    for one, other in itertools.combinations(wheels.values(), 2):
        assert not files_of(one) & files_of(other)
    for name, wheel in wheels.items():
        zipfile.ZipFile(wheel).extractall(tmp_path / name)
    binaries = [*tmp_path.rglob("*.so*"), tmp_path / "runtime/tenon/bin/tenon"]
    sections = subprocess.check_output(["readelf", "--dynamic", *binaries], text=True)
    folders = ":".join(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", sections)).split(":")
    assert {folder for folder in folders if not folder.startswith("$ORIGIN")} == {"/opt/rocm/lib"}


def test_openvino_comes_and_goes(core, wheels):
    core.pip("install", wheels["openvino"])
    assert core.providers(core.tenon)["openvino"]["available"]
    core.check_python("openvino")
    core.check_command(core.tenon, "-p", "openvino")

    core.pip("uninstall", "tenon-runtime-openvino")
    assert list(core.providers(core.tenon)) == ["cpu"]
    asked = core.execute(core.tenon, "run", "model.onnx", "samples.json", "-p", "openvino")
    assert 'provider "openvino" is not installed' in asked.stderr
    core.check_python()
    core.check_command(core.tenon)


def test_the_other_plugins_are_found_and_load(core, wheels):
    names = [name for name in wheels if name not in ("runtime", "openvino")]
    core.pip("install", "--no-deps", *(wheels[name] for name in names))  # NVIDIA's are a gigabyte.
    found = core.providers(core.tenon)
    assert found["image_decoder"]["available"] and found["deformable_attention"]["available"]
    assert all(found[name]["version"] for name in names if name != "ops")  # Which its table tells.
    listed = core.run(
        core.python, "-c", "import tenon; print(*(one.name for one in tenon.providers()))"
    )
    assert listed.split() == list(found)
    core.pip("uninstall", *(f"tenon-runtime-{name}" for name in names))
    assert list(core.providers(core.tenon)) == ["cpu"]
