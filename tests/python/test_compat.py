"""Programs that were built for ONNX Runtime, by way of the compat folder and `tenon exec`."""

import json
import shutil
import signal
import sys

import pytest
from installed import ROOT

DIGITS = ROOT / "examples/digits/model.onnx"
# Stands for ONNX Runtime, as far as a linker and a loader can tell.
OTHER_RUNTIME = """#include <stdlib.h>
void* OrtGetApiBase(void) { exit(42); }
void* OrtSessionOptionsAppendExecutionProvider_CUDA(void) { exit(42); }
"""
OPEN_AND_CALL = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).OrtGetApiBase()"


@pytest.fixture
def compat(sdk):
    return sdk.prefix / "lib/tenon/compat"


@pytest.fixture
def other_runtime(sdk, tmp_path):
    def build(soname, version="1.15.1"):
        (tmp_path / "other.c").write_text(OTHER_RUNTIME)
        (tmp_path / "other.map").write_text(f"VERS_{version} {{ global: Ort*; local: *; }};")
        linking = f"-Wl,-soname,{soname},--version-script=other.map"
        sdk.run("cc", "-shared", "-fPIC", "other.c", linking, "-o", soname, cwd=tmp_path)
        return tmp_path / soname

    return build


def link(sdk, runtime, *options, source=ROOT / "examples/classify.c"):
    """A program that finds `runtime` by itself."""
    program = runtime.with_name("program")
    search = f"-Wl,-rpath,{runtime.parent}"
    sdk.run("cc", source, f"-I{sdk.prefix}/include", runtime, search, *options, "-o", program)
    assert sdk.execute(program, DIGITS).returncode == 42
    return program


def execute(sdk, *arguments, **environment):
    return sdk.execute(sdk.prefix / "bin/tenon", "exec", *arguments, **environment)


@pytest.mark.parametrize(
    ("suffix", "version"), [("", "1.23.2"), (".1", "1.32.0"), (".1.15.1", "1.15.1")]
)
def test_the_folder_serves_each_soname_and_symbol_version(
    sdk, compat, other_runtime, suffix, version
):
    program = link(sdk, other_runtime(f"libonnxruntime.so{suffix}", version))
    result = sdk.execute(program, DIGITS, LD_LIBRARY_PATH=compat)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("digit 7,")


def test_a_library_that_was_opened_by_path_serves_those_who_ask_for_its_name(sdk, compat):
    script = "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"
    names = compat / "libonnxruntime.so.1.17.0", "libonnxruntime.so.1.17.0"
    assert sdk.execute(sys.executable, "-c", script, *names).returncode == 0


@pytest.mark.parametrize("soname", ["libonnxruntime.so.1", "libonnxruntime-0123abcd.so.1.17.1"])
def test_exec_overrides_a_programs_own_search_path(sdk, other_runtime, soname):
    program = link(sdk, other_runtime(soname), "-Wl,--disable-new-dtags")
    result = execute(sdk, "--", "sh", "-c", '"$0" "$1"; exit', program, DIGITS)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("digit 7,")


def test_exec_moves_a_program_to_another_provider(sdk, other_runtime):
    program = link(sdk, other_runtime("libonnxruntime.so.1"))
    result = execute(sdk, "-p", "openvino", "--", program, DIGITS, TENON_LOG="info")
    assert result.returncode == 0
    assert "openvino" in result.stderr


def test_a_providers_symbol_is_forwarded(sdk, other_runtime, tmp_path):
    (tmp_path / "append.c").write_text("""#include <stdio.h>
#include <tenon/ort_api.h>
int main(void) {
  const OrtApi* ort = OrtGetApiBase()->GetApi(1);
  puts(ort->GetErrorMessage(OrtSessionOptionsAppendExecutionProvider_CUDA(NULL, 0)));
}""")
    program = link(sdk, other_runtime("libonnxruntime.so.1"), source=tmp_path / "append.c")
    assert "NULL" in sdk.tenon("exec", "--", program)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("libonnxruntime.so", 0),
        ("libonnxruntime.so.1.32.0", 0),
        ("libonnxruntime-genai.so", 42),
        ("libonnxruntime_providers_shared.so", 42),
        ("libonnxruntime4j_jni.so", 42),
    ],
)
def test_exec_replaces_the_runtime_when_opened_by_path_and_nothing_else(
    sdk, other_runtime, name, status
):
    result = execute(sdk, "--", sys.executable, "-c", OPEN_AND_CALL, other_runtime(name))
    assert (result.returncode, result.stderr) == (status, "")


def test_exec_supplies_a_runtime_where_there_is_none(sdk):
    sdk.tenon("exec", "--", sys.executable, "-c", OPEN_AND_CALL, "libonnxruntime.so")


def test_a_link_finds_tenon_and_a_stray_copy_says_that_it_cannot(sdk, compat, tmp_path):
    (tmp_path / "link.so").symlink_to(compat / "libonnxruntime.so")
    sdk.run(sys.executable, "-c", OPEN_AND_CALL, tmp_path / "link.so")
    copy = shutil.copy(compat / "libonnxruntime.so", tmp_path)
    sdk.run(sys.executable, "-c", OPEN_AND_CALL, copy, LD_LIBRARY_PATH=sdk.prefix / "lib")
    result = sdk.execute(sys.executable, "-c", OPEN_AND_CALL, copy)
    assert result.returncode == 1
    assert "needs libtenon.so" in result.stderr


def test_exec_leaves_arguments_status_and_signals_alone(sdk):
    arguments = ["", "--", "--help", "[a,b]", "-p", "$HOME *"]
    code = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
    result = execute(sdk, "--", sys.executable, "-c", code, *arguments)
    assert (result.returncode, json.loads(result.stdout)) == (7, arguments)
    assert execute(sdk, "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "expected a program"),
        (["--"], 2, "expected a program"),
        (["--json", "--", "true"], 2, "--json"),
        (["--", "./absent"], 1, 'cannot run "./absent": No such file'),
    ],
)
def test_exec_says_what_is_wrong(sdk, arguments, status, cause):
    result = execute(sdk, *arguments)
    assert result.returncode == status
    assert cause in result.stderr


def test_exec_never_falls_back_on_the_programs_own_runtime(sdk, tmp_path):
    prefix = shutil.copytree(sdk.prefix, tmp_path / "copy", ignore=lambda *_: ["plugins"])
    for file, cause in [("libonnxruntime.so", "lacks"), ("redirect.so", "component compat")]:
        (prefix / "lib/tenon/compat" / file).unlink()
        result = sdk.execute(prefix / "bin/tenon", "exec", "--", "true")
        assert result.returncode == 1
        assert cause in result.stderr
