"""The install, after it was moved: what can be built against it, and what it loads."""

import json
import re
import shlex
import shutil
from pathlib import Path

import acme
import numpy as np
import onnx
import pytest
from harness import assert_same, parse, random_array, reference
from installed import ROOT, code_of
from small_networks import residual_network

GUIDE = code_of("writing-a-provider.md")
DIGITS = ROOT / "examples/digits/model.onnx"
STRICT_C = ["-pedantic-errors", "-Wstrict-prototypes"]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def run_model(sdk, folder, model, x, providers, **environment):
    """Runs a model of one input and one output. Returns that, and the steps of providers."""
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", x)
    arguments = ["model.onnx", "x.npy", "--threads", "1"]
    options = {"cwd": folder, "TENON_PROVIDERS": providers} | environment
    sdk.tenon("run", *arguments, "--save", "y.npy", **options)
    report = json.loads(
        sdk.tenon("bench", *arguments, "--runs", "1", "--steps", "--json", **options)
    )
    steps = [(step["provider"], step["kind"]) for step in report["steps"] if step["provider"]]
    return np.load(folder / "y.npy"), steps


def opened_files(sdk, *command, **environment):
    """The shared objects that the loader starts for a command, which must succeed."""
    result = sdk.execute(*command, LD_DEBUG="libs", **environment)
    assert result.returncode == 0, result.stderr[-1000:]
    return {Path(path).resolve() for path in re.findall(r"calling init: (.+)", result.stderr)}


def test_no_installed_file_points_back(sdk, build_dir):
    binaries = [sdk.prefix / "bin/tenon", *sdk.prefix.rglob("*.so")]
    texts = [sdk.run("readelf", "--dynamic", binary) for binary in binaries]
    assert "[$ORIGIN/../lib]" in texts[0]
    for text in texts:
        assert str(build_dir) not in text and str(sdk.first_prefix) not in text
    scripts = [*sdk.prefix.rglob("*.cmake"), *sdk.prefix.rglob("*.pc")]
    assert len(scripts) >= 6
    for script in scripts:
        assert str(ROOT) not in script.read_text() and str(sdk.folder) not in script.read_text()


def test_every_plugin_of_the_build_works_from_the_moved_install(sdk, build_dir):
    built = {plugin.name for plugin in (build_dir / "lib/tenon/plugins").glob("*.so")}
    assert built >= {"libtenon_cpu.so", "libtenon_openvino.so"}
    reports = json.loads(sdk.tenon("providers", "--json"))
    assert {Path(report["path"]) for report in reports} == {sdk.plugins / name for name in built}
    for report in reports:
        lacks_a_gpu = (
            report["name"] in ("cuda", "rocm", "tensorrt") and "driver" in report["reason"]
        )
        assert report["available"] or lacks_a_gpu, report["reason"]

    opened = opened_files(
        sdk, sdk.prefix / "bin/tenon", "run", DIGITS, "--random", "-p", "openvino"
    )
    assert {sdk.prefix / "lib/libtenon.so", sdk.plugins / "libtenon_openvino.so"} <= opened
    assert [path for path in opened if path.is_relative_to(build_dir)] == []


def test_components_divide_the_install(sdk, build_dir, tmp_path):
    plugins = [path.stem.removeprefix("libtenon_") for path in sdk.plugins.glob("*.so")]
    parts = {}
    for component in ["runtime", "cli", "compat", "sdk", *plugins]:
        prefix = tmp_path / component
        sdk.run("cmake", "--install", build_dir, "--prefix", prefix, "--component", component)
        parts[component] = files_in(prefix)
    assert "share/doc/tenon/runtime/onnx/LICENSE" in parts["runtime"]
    for name, file in {"runtime": "libtenon.so", "cpu": "tenon/plugins/libtenon_cpu.so"}.items():
        notices = f"share/doc/tenon/{name}/"
        assert {one for one in parts[name] if not one.startswith(notices)} == {f"lib/{file}"}
    assert sorted(file for part in parts.values() for file in part) == sorted(files_in(sdk.prefix))


def test_copying_its_file_is_all_that_adds_or_removes_a_provider(sdk, tmp_path):
    prefix = shutil.copytree(sdk.prefix, tmp_path.resolve() / "moved again")
    tenon, plugin = prefix / "bin/tenon", prefix / "lib/tenon/plugins/libtenon_openvino.so"
    run = [tenon, "run", DIGITS, "--random"]

    def names():
        return {report["name"] for report in json.loads(sdk.run(tenon, "providers", "--json"))}

    everything = names()
    plugin.unlink()
    assert everything - names() == {"openvino"}
    missing = sdk.execute(*run, TENON_PROVIDERS="openvino")
    assert missing.returncode == 1 and plugin.name in missing.stderr
    sdk.run(*run)

    shutil.copy(sdk.plugins / plugin.name, plugin)
    assert plugin in opened_files(sdk, *run, TENON_PROVIDERS="openvino:fallback=false")


def test_a_cpu_session_opens_no_other_plugin(sdk, build_dir, tmp_path):
    prefix = shutil.copytree(sdk.prefix, tmp_path.resolve() / "copy")
    plugins = prefix / "lib/tenon/plugins"
    shutil.copy(build_dir / "examples/onednn/libtenon_onednn.so", plugins)

    def opened(**environment):
        files = opened_files(sdk, prefix / "bin/tenon", "run", DIGITS, "--random", **environment)
        return {path.name for path in files if re.search("libtenon_|openvino|dnnl", path.name)}

    assert opened() == {"libtenon_cpu.so"}
    assert opened(TENON_PROVIDERS="onednn") >= {"libtenon_onednn.so", "libdnnl.so.2.6"}


def test_the_onednn_example_builds_outside_the_tree_and_takes_every_convolution(sdk, tmp_path, rng):
    build = sdk.cmake(shutil.copytree(ROOT / "examples/onednn", sdk.folder / "onednn"))
    sdk.run("cmake", "--install", build, "--prefix", tmp_path / "alone")
    (plugin,) = files_in(tmp_path / "alone")
    assert plugin == "lib/tenon/plugins/libtenon_onednn.so"
    plugin = tmp_path / "alone" / plugin
    exported = sdk.run("nm", "-D", "--defined-only", "--format=just-symbols", plugin)
    assert exported.split() == ["GetExecutionProviderApi"]

    model, x = residual_network(), random_array(rng, (3, 3, 16, 16))
    y, steps = run_model(sdk, tmp_path, model, x, "onednn", TENON_PLUGIN_PATH=plugin.parent)
    assert_same(y, reference(model, {"image": x})[0], rtol=1e-4, atol=1e-5)
    assert [provider for provider, name in steps if "Conv" in name] == ["onednn"] * 5
    assert ("cpu", "Add") in steps


def test_a_program_builds_with_find_package(sdk):
    project = """
        cmake_minimum_required(VERSION 3.22)
        project(Program LANGUAGES CXX)
        find_package(Tenon 99 QUIET)
        if(Tenon_FOUND)
          message(FATAL_ERROR "any version will do")
        endif()
        find_package(Tenon 0.1 REQUIRED)
        file(WRITE plugins.txt ${Tenon_PLUGIN_DIR})
        add_executable(classify classify.cc)
        target_link_libraries(classify PRIVATE Tenon::tenon)
    """
    source = (ROOT / "examples/classify.cc").read_text()
    folder = sdk.project("program", {"CMakeLists.txt": project, "classify.cc": source})
    assert sdk.run(sdk.cmake(folder) / "classify", DIGITS).startswith("digit 6,")
    assert (folder / "plugins.txt").read_text() == str(sdk.plugins)


def test_a_program_builds_with_pkg_config(sdk):
    folder = sdk.project("c_program", {"classify.c": (ROOT / "examples/classify.c").read_text()})
    (libraries,) = sdk.pkg_config("--variable=libdir", "tenon")
    compiler = ["cc", "-std=c11", *STRICT_C]
    program = sdk.compile(
        compiler, folder / "classify.c", "tenon", folder / "classify", f"-Wl,-rpath,{libraries}"
    )
    labels = json.loads((DIGITS.parent / "labels.json").read_text())
    assert sdk.run(program, DIGITS).startswith(f"digit {labels[0]},")
    assert sdk.pkg_config("--modversion", "tenon")[0] in sdk.tenon("--version")


def test_pkg_configs_flags_survive_a_space_in_the_prefix(sdk, tmp_path):
    prefix = shutil.copytree(sdk.prefix, tmp_path / "with a space")
    query = ["pkg-config", "--cflags", "--libs", "tenon-plugin"]
    flags = shlex.split(sdk.run(*query, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"))
    assert sum(str(prefix) in flag for flag in flags) == 2
    (tmp_path / "tiny.c").write_text(GUIDE["tiny.c"])
    sdk.run("cc", "-shared", "tiny.c", *flags, "-o", "libtenon_tiny.so", cwd=tmp_path)


def check_guides_provider(sdk, folder, rng, providers, op, step):
    """The provider must take `op`, between two nodes of the CPU's."""
    model = parse(f"(float[n] x) => (float[n] y) {{ a = Sin(x) b = {op}(a) y = Exp(b) }}")
    x = random_array(rng, 10000)
    y, steps = run_model(sdk, folder, model, x, providers, TENON_PLUGIN_PATH=folder)
    assert steps == [("cpu", "Sin"), step, ("cpu", "Exp")]
    assert_same(y, reference(model, {"x": x})[0])


def test_the_guide_has_no_file_that_these_tests_leave_out():
    assert list(GUIDE) == ["mini.cc", "CMakeLists.txt", "tiny.c", "acme_device.h", "acme.cc"]


def test_the_guides_provider_in_cpp(sdk, rng):
    build = sdk.cmake(sdk.project("mini", GUIDE))
    check_guides_provider(sdk, build, rng, "mini", "Softsign", ("mini", "Softsign"))
    cases = Path(onnx.__file__).parent / "backend/test/data/node"
    arguments = ["--plugin", build / "libtenon_mini.so", "--cases", cases]
    sdk.tenon("check-provider", "mini", *arguments, "--operators", "Softsign")


@pytest.mark.parametrize("standard", ["c99", "c11"])
def test_the_guides_provider_in_plain_c_with_another_compiler(sdk, rng, standard):
    folder = sdk.project(f"tiny_{standard}", GUIDE)
    compiler = ["clang-22", f"-std={standard}", *STRICT_C, "-Wno-unused-parameter"]
    sdk.compile(compiler, folder / "tiny.c", "tenon-plugin", folder / "libtenon_tiny.so", "-shared")
    check_guides_provider(sdk, folder, rng, "tiny", "Relu", ("tiny", "Relu"))
    (plugins,) = sdk.pkg_config("--variable=plugindir", "tenon-plugin")
    assert Path(plugins).resolve() == sdk.plugins


def test_the_guides_provider_with_a_device_and_a_compiler(sdk, rng):
    folder = sdk.project("acme", GUIDE | {"acme.h": acme.HEADER})
    compiler = ["clang++-22", "-std=c++20", f"-I{folder}"]
    plugin = folder / "libtenon_acme.so"
    sdk.compile(compiler, folder / "acme.cc", "tenon-plugin", plugin, "-shared")
    exported = sdk.run("nm", "-D", "--defined-only", "--format=just-symbols", plugin)
    assert exported.split() == ["GetExecutionProviderApi"]
    check_guides_provider(sdk, folder, rng, "acme:device=1", "Neg", ("acme", "AcmeEngine"))
