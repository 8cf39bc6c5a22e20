"""The real cuda, rocm and tensorrt plugins, as far as they get with no GPU."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import op_model

COMPILERS = {"cuda": "nvcc", "rocm": "hipcc"}


@pytest.fixture
def plugin(request, build_dir, cli):
    """The name of one that is built. The command line sees no GPU, whatever the machine has."""
    name = request.param
    if not (build_dir / f"lib/tenon/plugins/libtenon_{name}.so").exists():
        setting = f"TENON_{name.upper()}_ARCHITECTURES:STRING=\n"
        is_off = setting in (build_dir / "CMakeCache.txt").read_text()
        assert is_off or not shutil.which(COMPILERS.get(name, "")), "its compiler is here"
        pytest.skip(f"built without {name}")
    cli.environment |= {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""}
    cli.write("neg.onnx", op_model("Neg", [np.ones(1, np.float32)])[0])
    return name


def diagnose(cli, name):
    result = cli.execute("doctor", name, "--json")
    assert result.returncode == 1
    return json.loads(result.stdout)["plugins"][-1]


@pytest.mark.parametrize("plugin", ["cuda", "rocm", "tensorrt"], indirect=True)
def test_it_loads_says_why_it_cannot_run_and_does_not_fall_back(cli, plugin):
    report = diagnose(cli, plugin)
    assert (report["name"], report["available"]) == (plugin, False)
    assert "driver" in report["reason"] and report["version"] and report["fixes"]
    assert {"device_id", "user_compute_stream"} <= {o["alias"] for o in report["options"]}
    assert report["reason"] in cli.error("run", "neg.onnx", "--random", "-p", f"{plugin},cpu")


@pytest.mark.parametrize("plugin", ["cuda", "tensorrt"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("old driver", "the NVIDIA driver is too old: it is for CUDA 11.4", "upgrade NVIDIA's"),
        ("no device", "the NVIDIA driver finds no GPU", "CUDA_VISIBLE_DEVICES"),
        ("stub", "libcuda.so.1 is the toolkit's stub", "stubs folder"),
        ("mismatch", "the NVIDIA driver does not start: cuInit gives error 803", "restart"),
    ],
)
def test_each_state_of_nvidias_driver_has_its_message(cli, build_dir, plugin, fault, cause, fix):
    folder = build_dir / "tests/plugins/stand_ins"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the stand-ins need cuDNN's headers")
    cli.environment |= {"LD_LIBRARY_PATH": str(folder), "STAND_IN_FAULT": fault}
    report = diagnose(cli, plugin)
    assert cause in report["reason"] and fix in report["fixes"][0]


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has AMD's driver")
@pytest.mark.parametrize("plugin", ["rocm"], indirect=True)
def test_a_missing_amd_driver_is_named(cli, plugin):
    report = diagnose(cli, plugin)
    assert "there is no AMD driver" in report["reason"] and "amdgpu" in report["fixes"][0]


@pytest.mark.parametrize("plugin", ["cuda"], indirect=True)
def test_the_cuda_plugin_needs_no_library_of_nvidias_to_load(build_dir, plugin):
    path = build_dir / f"lib/tenon/plugins/libtenon_{plugin}.so"
    needs = subprocess.run(["readelf", "-d", path], capture_output=True, text=True, check=True)
    assert "libc.so" in needs.stdout and "libcu" not in needs.stdout


def test_the_doctor_has_a_fix_for_memory_that_runs_out(cli, build_dir):
    cli.environment["TENON_PLUGIN_PATH"] = str(build_dir / "tests/plugins")
    assert cli.json("doctor", "emulated")["ok"]
    cli.environment["TENON_PROVIDERS"] = "emulated:memory_limit=1"
    assert "raise the provider's memory_limit" in diagnose(cli, "emulated")["fixes"][0]
