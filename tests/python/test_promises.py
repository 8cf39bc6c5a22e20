"""What was built for an earlier release keeps working. See tests/abi."""

import json
import shutil
import subprocess

import pytest
from harness import parse
from installed import ROOT
from onnx import helper

from scripts import abi


@pytest.mark.parametrize("interface", abi.HEADERS)
def test_an_interface_has_only_grown(interface):
    recorded = abi.snapshot_of(interface).read_text().splitlines()
    assert len(recorded) > 300
    assert abi.broken(recorded, abi.facts_of(abi.HEADERS[interface])) == []


@pytest.mark.parametrize(
    ("old", "new", "is_addition"),
    [
        ("} TenonStep;", "int more; } TenonStep;", True),
        ("TENON_PROVIDER_REFERENCE = 1,", "TENON_PROVIDER_REFERENCE = 1, TENON_MORE = 64,", True),
        ("} TenonString;", "int more; } TenonString;", False),
        ("  void (*release_frame_state)", "  int more; void (*release_frame_state)", False),
        ("(*release_frame_state)(void* frame_state)", "(*release_frame_state)(int)", False),
        ("TENON_PROVIDER_REFERENCE = 1", "TENON_PROVIDER_REFERENCE = 64", False),
        ("typedef uint32_t TenonValueId", "typedef uint64_t TenonValueId", False),
        ("TENON_ALIGNMENT 64", "TENON_ALIGNMENT 32", False),
    ],
)
def test_the_snapshot_tells_an_addition_from_a_change(tmp_path, old, new, is_addition):
    text = abi.HEADERS["plugin"].read_text()
    assert old in text
    (changed := tmp_path / "plugin.h").write_text(text.replace(old, new))
    recorded = abi.snapshot_of("plugin").read_text().splitlines()
    assert (abi.broken(recorded, abi.facts_of(changed)) == []) == is_addition


def test_the_library_exports_each_function_that_it_has_promised(build_dir):
    facts = abi.snapshot_of("api").read_text().splitlines()
    spelt = (fact.partition(" is ") for fact in facts if " field " not in fact)
    promised = {name for name, _, kind in spelt if "(" in kind and "(*" not in kind}
    command = ["nm", "-D", "--defined-only", "-j", build_dir / "lib/libtenon.so"]
    symbols = subprocess.check_output(command, text=True).split()
    exported = {symbol.partition("@")[0] for symbol in symbols}
    assert {"OrtGetApiBase"} < promised <= exported


@pytest.mark.parametrize("headers", ["first", "current"])
def test_a_plugin_of_the_first_release_loads_and_runs(cli, build_dir, headers):
    plugin = cli.folder / "libtenon_first.so"
    if headers == "current":
        shutil.copy(build_dir / "tests/plugins/first" / plugin.name, plugin)
    else:
        compiler = ["ccache", "c++"] if shutil.which("ccache") else ["c++"]
        flags = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-Itests/abi/frozen"]
        source, compiled = "tests/plugins/first_plugin.cc", cli.folder / "first.o"
        subprocess.run([*compiler, *flags, "-c", source, "-o", compiled], cwd=ROOT, check=True)
        subprocess.run(["c++", "-shared", compiled, "-o", plugin], check=True)
    model = parse("""(float[n] x) => (y) <float k = {3}> {
        a = Mul(x, k) b = Neg(a) y = first.Shift<by = 0.5>(b)}""")
    model.opset_import.append(helper.make_opsetid("first", 1))
    command = ["run", cli.write("m.onnx", model), cli.write("x.json", "[1, -2]")]
    cli.text(*command, "--plugin", plugin, "-p", "first:gain=10", "-t", "2", "-o", "y.json")
    assert json.loads((cli.folder / "y.json").read_text()) == {"y": [-29.5, 60.5]}
