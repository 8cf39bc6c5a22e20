"""Finding and loading plugins. Each test runs the command line in a moved copy of the build."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from harness import op_model


class Install:
    def __init__(self, build_dir, root):
        self.root = root
        self.cpu = build_dir / "lib/tenon/plugins/libtenon_cpu.so"
        self.test_plugins = build_dir / "tests/plugins"
        self.sickly = self.test_plugins / "broken/libtenon_sickly.so"
        self.plugins = root / "lib/tenon/plugins"
        self.plugins.mkdir(parents=True)
        (root / "bin").mkdir()
        shutil.copy(build_dir / "bin/tenon", root / "bin")
        for library in (build_dir / "lib").glob("libtenon.so*"):
            shutil.copy(library, root / "lib", follow_symlinks=False)
        onnx.save(op_model("Neg", [np.zeros(2, np.float32)])[0], root / "neg.onnx")

    def add_sickly(self, *faults):
        """Installs tests/plugins/sickly_provider.c under the name of each fault."""
        for fault in faults:
            shutil.copy(self.sickly, self.plugins / f"libtenon_{fault}.so")

    def tenon(self, *arguments, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TENON_")}
        return subprocess.run(
            [self.root / "bin/tenon", *arguments],
            cwd=self.root,
            env=inherited | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, **options):
        return self.tenon("run", "neg.onnx", "--random", **options)

    def reports(self, **environment):
        result = self.tenon("providers", "--json", **environment)
        return {report["name"]: report for report in json.loads(result.stdout)}


@pytest.fixture
def install(build_dir, tmp_path):
    return Install(build_dir, tmp_path.resolve() / "moved here")


def tool(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_core_alone_runs_nothing_and_says_where_it_looked(install, tmp_path):
    result = install.run(TENON_PLUGIN_PATH=f"{tmp_path}/first:{tmp_path}/second")
    assert result.returncode == 1
    assert f"{tmp_path}/first, {tmp_path}/second, {install.plugins}" in result.stderr
    assert "libtenon_cpu.so" in result.stderr
    assert install.reports() == {}


def test_copying_the_file_installs_a_provider(install):
    shutil.copy(install.cpu, install.plugins)
    assert install.run().returncode == 0
    assert install.reports()["cpu"]["path"] == str(install.plugins / "libtenon_cpu.so")


def test_a_linked_core_finds_the_plugins_beside_its_real_path(install, tmp_path):
    shutil.copy(install.cpu, install.plugins)
    for library in (install.root / "lib").glob("libtenon.so*"):
        (tmp_path / library.name).symlink_to(library)
    assert install.run(LD_LIBRARY_PATH=str(tmp_path)).returncode == 0


def test_the_current_folder_is_never_searched(install):
    shutil.copy(install.cpu, install.root)
    assert install.run(TENON_PLUGIN_PATH="::").returncode == 1


def test_the_path_variable_wins_over_the_install(install):
    shutil.copy(install.test_plugins / "libtenon_plain.so", install.plugins)
    report = install.reports(TENON_PLUGIN_PATH=str(install.test_plugins))["plain"]
    assert report == {
        "name": "plain",
        "kind": "provider",
        "version": "2.5",
        "path": str(install.test_plugins / "libtenon_plain.so"),
        "available": True,
        "reason": "",
        "devices": ["plain device"],
        "options": [],
        "shadows": [str(install.plugins / "libtenon_plain.so")],
    }


def test_a_session_opens_only_the_providers_that_it_uses(install):
    shutil.copy(install.cpu, install.plugins)
    result = install.run(TENON_PLUGIN_PATH=str(install.test_plugins), LD_DEBUG="files")
    assert result.returncode == 0
    assert "libtenon_cpu.so" in result.stderr
    assert str(install.test_plugins) not in result.stderr


def test_a_file_that_is_given_wins_and_may_have_any_name(install):
    shutil.copy(install.cpu, install.plugins)
    (install.plugins / "libtenon_plain.so").write_text("broken")
    shutil.copy(install.test_plugins / "libtenon_plain.so", install.root / "mine.so")
    given = ("--plugin", "mine.so", "--plugin", "./mine.so", "--json")

    run = install.tenon("run", "neg.onnx", "--random", "-p", "plain", *given)
    assert (json.loads(run.stdout)["providers"], run.stderr) == (["plain", "cpu"], "")
    plain, _ = json.loads(install.tenon("providers", *given[:2], "--json").stdout)
    assert (plain["name"], plain["path"]) == ("plain", str(install.root / "mine.so"))
    assert plain["shadows"] == [str(install.plugins / "libtenon_plain.so")]

    shutil.copy(install.root / "mine.so", install.root / "late.so")
    late = install.tenon("run", "neg.onnx", "--random", *given, "--plugin", "late.so")
    assert 'a plugin named "plain" was registered before it' in late.stderr
    absent = install.tenon("run", "neg.onnx", "--random", "--plugin", "absent.so")
    assert (absent.returncode, '"absent.so": cannot read it' in absent.stderr) == (1, True)


def test_a_folder_that_is_searched_twice_shadows_nothing(install):
    install.add_sickly("well")
    (install.root / "link").symlink_to(install.plugins)
    assert install.reports(TENON_PLUGIN_PATH="link")["well"]["shadows"] == []


def test_an_unknown_provider_gets_the_valid_names(install):
    install.add_sickly("one", "two")
    assert "Installed providers: one, two." in install.run(TENON_PROVIDERS="three").stderr


def test_a_providers_options_are_listed(install):
    install.add_sickly("well")
    assert install.reports()["well"]["options"] == [
        {
            "name": "unit",
            "alias": "device_id",
            "type": "int",
            "default": "0",
            "help": "Which one to use",
        },
        {"name": "quiet", "alias": "", "type": "bool", "default": "1", "help": ""},
    ]
    assert "unit=0 (int, also device_id)  Which one to use" in install.tenon("providers").stdout


def patched(library, offset, new):
    return library[:offset] + new + library[offset + len(new) :]


BAD_TABLES = {
    "newer_abi": "upgrade Tenon",
    "no_table": "expected a TenonPlugin, found null",
    "short_table": "TenonPlugin: expected a struct_size of at least",
    "null_name": "lacks a name",
    "odd_name": 'found "a:b"',
    "other_name": "name its file libtenon_another.so",
    "null_operators": "the list of operators is null",
    "short_factory": "TenonProviderFactory: expected a struct_size of at least",
    "null_create": "the provider lacks a function",
    "null_option": "expected a TenonOption, found null",
    "nameless_option": "option 1 lacks a name",
    "odd_option": "9 is no TenonOptionType",
    "twin_options": '"device_id": the host or another option has that name',
    "hosts_option": '"fallback": the host or another option has that name',
    "fails_in_entry": "it was asked to fail",
}


def test_a_bad_plugin_fails_with_its_cause_and_harms_no_other(install):
    def path(name):
        return install.plugins / f"libtenon_{name}.so"

    def built(name):
        return (install.test_plugins / name).read_bytes()

    library = install.sickly.read_bytes()
    files = {
        "empty": (b"", "expected a shared library, found 0 bytes"),
        "script": (b"#!/bin/sh\n" * 20, "expected a shared library, found 200 bytes"),
        "foreign": (patched(library, 18, b"\xf3\0"), "found one for ELF machine 243"),
        "narrow": (patched(library, 4, b"\1"), "found one for 32-bit "),
        "swapped": (patched(library, 5, b"\2"), "found one for big-endian "),
        "library": (built("elsewhere/libabsent_dependency.so"), "export GetExecutionProviderApi"),
        "needy": (built("broken/libtenon_needy.so"), "libabsent_dependency.so"),
        "sample": (built("libtenon_ops_sample.so"), "name its file libtenon_ops_sample.so"),
    }
    causes = {"folder": "found a folder", "pipe": "found a pipe", "link": "broken link to gone"}
    path("folder").mkdir()
    os.mkfifo(path("pipe"))
    path("link").symlink_to("gone")
    for name, (content, cause) in files.items():
        path(name).write_bytes(content)
        causes[name] = cause
    if os.geteuid() != 0:  # Root may read anything.
        path("private").touch(0)
        causes["private"] = "Permission denied"
    install.add_sickly(*BAD_TABLES)
    causes |= BAD_TABLES
    shutil.copy(install.cpu, install.plugins)

    reports = install.reports()
    assert [name for name, report in reports.items() if report["available"]] == ["cpu"]
    for name, cause in causes.items():
        assert cause in reports[name]["reason"]
    for name in ("foreign", "needy", "newer_abi", "other_name"):
        asked_for = install.run(TENON_PROVIDERS=f"{name},cpu")
        assert (asked_for.returncode, causes[name] in asked_for.stderr) == (1, True)
    assert install.run().returncode == 0


def test_a_file_that_is_cut_anywhere_is_reported(install, rng):
    library = install.sickly.read_bytes()
    # Also as strip tools may leave it: without a table of sections.
    bare = patched(patched(library, 40, bytes(8)), 60, bytes(2))
    segments = map(str.split, tool("readelf", "-lW", install.sickly).splitlines())
    end = max(int(row[1], 16) + int(row[4], 16) for row in segments if row[:1] == ["LOAD"])
    sizes = [4, 63, 64, 65, 4096, len(library) - 1, *rng.integers(4, len(library), 10)]
    cuts = [library[:size] for size in sizes] + [bare[:size] for size in (100, end // 2, end - 1)]
    for index, cut in enumerate(cuts):
        (install.plugins / f"libtenon_cut{index:02}.so").write_bytes(cut)
    reasons = [report["reason"] for report in install.reports().values()]
    assert reasons == [f"the file is cut short, at {len(cut)} bytes" for cut in cuts]


def test_a_segment_that_is_not_mapped_may_reach_past_the_end(install):
    library = install.cpu.read_bytes()
    relro = library.index((0x6474E552).to_bytes(4, "little"), 64)  # Its program header.
    stripped = patched(library, relro + 8, len(library).to_bytes(8, "little"))
    (install.plugins / install.cpu.name).write_bytes(stripped)
    assert install.reports()["cpu"]["available"]


def test_listings_survive_a_plugin_that_crashes(install):
    shutil.copy(install.cpu, install.plugins)
    install.add_sickly("crashes_in_constructor", "noisy")
    reports = install.reports()
    assert "crashed with SIGSEGV" in reports["crashes_in_constructor"]["reason"]
    assert reports["cpu"]["available"] and reports["noisy"]["available"]
    assert " Conv " in install.tenon("operators").stdout


CHANGES_IN_ONE_PROCESS = """
import os, pathlib, sys, tenon

well, another = (pathlib.Path(path).read_bytes() for path in sys.argv[2:])
file = pathlib.Path(os.environ["TENON_PLUGIN_PATH"], "libtenon_plain.so")

def attempt():
    try:
        tenon.InferenceSession(sys.argv[1], providers=["plain"])
        print("works", flush=True)
    except tenon.EPFail as error:
        print(error, flush=True)

attempt()
file.write_bytes(well[:5000])
attempt()
file.write_bytes(another)
os.environ["PLAIN_FAULT"] = "newer abi"  # From here on, that file can only fail.
attempt()
with file.open("ab") as grown:
    grown.write(b"more")
attempt()
file.unlink()
file.write_bytes(well)
attempt()
file.unlink()
attempt()
"""


def test_a_running_process_follows_a_plugin_that_is_added_mended_and_removed(install, build_dir):
    result = subprocess.run(
        [
            sys.executable,
            "-c",
            CHANGES_IN_ONE_PROCESS,
            install.root / "neg.onnx",
            install.sickly,
            install.test_plugins / "libtenon_plain.so",
        ],
        env=os.environ
        | {"TENON_PLUGIN_PATH": str(install.plugins), "PYTHONPATH": str(build_dir / "python")},
        capture_output=True,
        text=True,
        check=True,
    )
    expected = ["not installed", "cut short", "upgrade Tenon", "restart", "works", "not installed"]
    for cause, line in zip(expected, result.stdout.splitlines(), strict=True):
        assert cause in line


def test_a_plugin_exports_one_symbol_and_does_not_link_the_core(build_dir):
    plugins = [
        *(build_dir / "lib/tenon/plugins").glob("*.so"),
        *(build_dir / "tests/plugins").glob("*.so"),
    ]
    assert "libtenon_cpu.so" in [plugin.name for plugin in plugins]
    for plugin in plugins:
        exported = tool("nm", "-D", "--defined-only", "--format=just-symbols", plugin).split()
        assert exported == ["GetExecutionProviderApi"]
        needed = [line for line in tool("readelf", "-d", plugin).splitlines() if "NEEDED" in line]
        assert needed
        assert not [line for line in needed if "tenon" in line or "protobuf" in line]


def test_the_core_links_no_compute_library(build_dir):
    needed = tool("readelf", "-d", build_dir / "lib/libtenon.so")
    assert "protobuf" in needed
    assert not [name for name in ("blas", "hwy", "cuda", "tenon_cpu") if name in needed]
