"""`tenon doctor`, in a moved copy of the build."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from test_plugin_loading import Install, tool


class Patient(Install):
    def doctor(self, *arguments, **environment):
        """The report, with its plugins by name."""
        result = self.tenon("doctor", "--json", *arguments, **environment)
        report = json.loads(result.stdout)
        assert (result.returncode, result.stderr) == (0 if report["ok"] else 1, "")
        return report | {"plugins": {plugin["name"]: plugin for plugin in report["plugins"]}}

    def library(self, path, *needs, version=None, runpath="$ORIGIN"):
        """Builds a shared library that calls a function of each library in `needs`."""

        def function(library):
            return re.sub(r"\W", "_", library.name)

        path.parent.mkdir(exist_ok=True)
        source = self.root / "library.c"
        declared = "".join(f"int {function(need)}(void);" for need in needs)
        calls = "".join(f" + {function(need)}()" for need in needs)
        source.write_text(f"{declared} int {function(path)}(void) {{ return 1{calls}; }}")
        script = self.root / "library.map"
        script.write_text(f"{version or ''} {{ global: *; }};")
        linking = f"-Wl,-soname,{path.name},-rpath,{runpath},--version-script,{script}"
        tool("cc", "-shared", "-fPIC", source, *needs, linking, "-o", path)
        return path


@pytest.fixture
def patient(build_dir, tmp_path):
    patient = Patient(build_dir, tmp_path.resolve() / "moved [here]")
    (patient.plugins / "libtenon_cpu.so").symlink_to(patient.cpu)
    return patient


def results(plugin, result):
    return {c["op_type"]: c["detail"] for c in plugin["self_test"] if c["result"] == result}


def test_a_healthy_install(patient):
    patient.add_sickly("well", "noisy", "idle")
    shutil.copy(patient.test_plugins / "libtenon_ops_sample.so", patient.plugins)
    report = patient.doctor()
    cpu, idle, noisy, sample, well = report["plugins"].values()
    assert report["ok"]
    assert {"Conv", "MatMul", "Softmax"} < set(results(cpu, "passed"))
    assert len(results(cpu, "passed")) == len(results(idle, "refused")) == len(cpu["self_test"])
    assert list(results(well, "passed")) == list(results(noisy, "passed")) == ["Neg"]
    assert "not in the mood" in results(well, "refused")["Conv"]
    assert (well["devices"], well["options"][0]["name"]) == (["sickly device"], "unit")
    assert (sample["kind"], sample["self_test"]) == ("operators", None)

    text = patient.tenon("doctor", "idle", "WellExecutionProvider").stdout
    assert re.findall(r"^(\w+): ok$", text, re.MULTILINE) == ["cpu", "idle", "well"]
    assert "agrees with known answers on Add, Conv" in text
    assert "nothing was tested: it takes none of Add, Conv" in text
    assert "agrees with cpu on Neg\n" in text
    assert text.endswith("No problem found.\n")


def test_crashes_exits_and_errors_are_placed(patient):
    stages = {
        "constructor": "running its constructors",
        "entry": "calling its entry point",
        "list_devices": "listing its devices",
    }
    patient.add_sickly(*(f"crashes_in_{place}" for place in [*stages, "run"]))
    patient.add_sickly("exits_in_entry", "fails_in_run", "fails_in_create", "wrong", "deviceless")
    plugins = patient.doctor(TENON_LOG="error")["plugins"]
    assert [name for name, plugin in plugins.items() if not plugin["fixes"]] == ["cpu"]
    assert [name for name, plugin in plugins.items() if plugin["ok"]] == ["cpu"]
    for place, stage in stages.items():
        assert f"{stage}, it crashed with SIGSEGV" in plugins[f"crashes_in_{place}"]["reason"]
        assert place in plugins[f"crashes_in_{place}"]["output"]
    assert "exited with code 0" in plugins["exits_in_entry"]["reason"]
    assert "SIGSEGV" in results(plugins["crashes_in_run"], "failed")["Neg"]
    assert "asked to fail" in results(plugins["fails_in_run"], "failed")["Neg"]
    assert "asked to fail" in results(plugins["fails_in_create"], "failed")["Add"]
    assert "1 of 32 differs; at [3, 7]" in results(plugins["wrong"], "failed")["Neg"]
    assert "driver" in plugins["deviceless"]["fixes"][0]

    text = patient.tenon("doctor", "crashes_in_run", "fails_in_create").stdout
    assert "crashes_in_run: FAILS" in text
    assert "is in \\x1b[1mrun" in text.lower() and "\x1b" not in text
    assert "fails on Add, Conv" in text
    assert text.endswith("2 problems found.\n")


@pytest.mark.parametrize("place", ["constructor", "run"])
def test_a_plugin_that_hangs_is_stopped(patient, place):
    name = f"hangs_in_{place}"
    patient.add_sickly(name)
    # The limit binds the healthy calls too, and a busy machine may need more for those.
    for limit in ("0.3", "3", "30"):
        plugin = patient.doctor("--timeout", limit)["plugins"][name]
        if place in plugin["output"]:
            break
    said = plugin["reason"] or results(plugin, "failed")["Neg"]
    assert f"it hung: no answer in {limit} s" in said
    assert not Path("/proc", re.search(r"process (\d+)", plugin["output"])[1]).exists()


def test_a_probe_dies_with_the_command(patient):
    (patient.plugins / "libtenon_cpu.so").unlink()
    patient.add_sickly("hangs_in_entry")
    reader, writer = os.pipe()  # The command and its child hold it open for as long as they live.
    command = [patient.root / "bin/tenon", "doctor", "--timeout", "0"]
    with subprocess.Popen(command, pass_fds=[writer], env={}) as doctor:
        os.close(writer)
        while not (children := children_of(doctor.pid)):
            assert doctor.poll() is None
            time.sleep(0.01)
        doctor.kill()
    ended = select.select([reader], [], [], 60)[0]
    os.close(reader)
    if not ended:
        os.kill(children[0], signal.SIGKILL)
    assert ended


def children_of(parent):
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n".encode() in status.read_bytes():
                children.append(int(status.parent.name))
    return children


def test_every_missing_library_is_named_with_its_fix(patient):
    vendor, aside = patient.root / "vendor", patient.plugins / "aside"
    cudnn = patient.library(vendor / "libcudnn.so.99")
    old = patient.library(vendor / "libold.so.1", version="OLD_2")
    middle = patient.library(vendor / "libmiddle.so", cudnn, old)
    moved = patient.library(aside / "libmoved.so.3")
    openvino = patient.library(vendor / "libopenvino.so.9941")
    plugin = patient.library(
        patient.plugins / "libtenon_needy.so", middle, moved, openvino, runpath=f"/absent:{vendor}"
    )
    cudnn.rename(vendor / "libcudnn.so.98")
    openvino.unlink()
    patient.library(old, version="OLD_1")

    needy = patient.doctor()["plugins"]["needy"]
    faults = {fault["name"]: fault for fault in needy["libraries"]}
    assert {name: (f["problem"], f["needed_by"]) for name, f in faults.items()} == {
        "libcudnn.so.99": ("missing", str(middle)),
        "libold.so.1": ("wrong version", str(middle)),
        "libmoved.so.3": ("missing", str(plugin)),
        "libopenvino.so.9941": ("missing", str(plugin)),
    }
    assert faults["libold.so.1"]["lacked_versions"] == ["OLD_2"]
    assert str(vendor / "libcudnn.so.98") in faults["libcudnn.so.99"]["other_versions"]
    assert faults["libmoved.so.3"]["copies"] == [str(moved)]
    searched = faults["libmoved.so.3"]["searched"]
    assert searched.index("/absent") + 1 == searched.index(str(vendor)) < searched.index("/usr/lib")
    assert not [folder for folder in searched if "hwcaps" in folder]
    text = patient.tenon("doctor", "needy").stdout
    for fix in ("install cuDNN 99", "OpenVINO 2099.4.1", f"add {aside} to LD_", "that has OLD_2"):
        assert fix in "\n".join(needy["fixes"])
        assert fix in text


def test_a_damaged_library_and_an_absent_driver_are_named(patient):
    patient.add_sickly("driverless")
    damages = {
        "cut": lambda library: library[:4096],
        "text": lambda _: b"no library" * 100,
        "foreign": lambda library: library[:18] + b"\xf3\0" + library[20:],
    }
    for name, damage in damages.items():
        need = patient.library(patient.plugins / f"lib{name}.so.1")
        patient.library(patient.plugins / f"libtenon_{name}.so", need)
        need.write_bytes(damage(need.read_bytes()))
    plugins = patient.doctor()["plugins"]
    for name in damages:
        (fault,) = plugins[name]["libraries"]
        assert (fault["problem"], fault["path"]) == ("damaged", f"{patient.plugins}/lib{name}.so.1")
    assert plugins["driverless"]["libraries"][0]["name"] == "libnvidia-absent.so.1"
    assert "NVIDIA's driver" in plugins["driverless"]["fixes"][0]


def test_folders_shadowed_copies_misnamed_files_and_variables(patient):
    first = patient.root / "first"
    first.mkdir()
    patient.add_sickly("well", "newer_abi")
    (first / "libtenon_well.so").write_bytes(patient.sickly.read_bytes()[:999])
    misnamed = [first / name for name in ("libmine.so", "libtenon_old.so.1", "tenon_mine.so")]
    for path in [*misnamed, first / "libtenon_linked.so.2"]:
        shutil.copy(patient.sickly, path)
    (first / "libtenon_linked.so").symlink_to("libtenon_linked.so.2")
    shutil.copy(patient.test_plugins / "elsewhere/libabsent_dependency.so", first)
    variables = {"TENON_PLUGIN_PATH": f"{first}:{first}/gone", "TENON_PROFILE": "trace.json"}

    report = patient.doctor(**variables)
    assert report["folders"] == [
        {"path": str(first), "problem": ""},
        {"path": f"{first}/gone", "problem": "No such file or directory"},
        {"path": str(patient.plugins), "problem": ""},
    ]
    assert report["misnamed"] == [str(path) for path in misnamed]
    assert variables.items() <= report["environment"].items()
    assert not list(patient.root.glob("trace*"))
    well = report["plugins"]["well"]
    assert well["shadows"] == [str(patient.plugins / "libtenon_well.so")]
    assert "again" in well["fixes"][0] and well["shadows"][0] in well["fixes"][1]
    assert "upgrade Tenon" in report["plugins"]["newer_abi"]["fixes"][0]


def test_the_chosen_providers_are_checked_with_their_options(patient):
    patient.add_sickly("well")
    report = patient.doctor(TENON_PROVIDERS="Well:unit=7,wel")
    assert "no such unit" in results(report["plugins"]["well"], "failed")["Neg"]
    (problem,) = report["problems"]
    assert '"wel" is not installed' in problem and problem.endswith("cpu, well")
    assert "option=value" in patient.doctor(TENON_PROVIDERS="well:unit")["problems"][0]


def test_without_cpu_nothing_is_tested_until_it_is_given(patient):
    (patient.plugins / "libtenon_cpu.so").unlink()
    patient.add_sickly("well")
    report = patient.doctor()
    assert '"cpu" is not installed' in report["problems"][0]
    assert report["plugins"]["well"]["self_test"] is None
    report = patient.doctor("--plugin", patient.cpu)
    assert report["ok"] and list(results(report["plugins"]["well"], "passed")) == ["Neg"]
