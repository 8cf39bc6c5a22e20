"""Points the tests at the build under test, and holds the fixtures that they share."""

import importlib.util
import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD_DIR", ROOT / "build/release")).resolve()
WARPS = ["warp32", "warp64"]  # Of the two emulated GPUs.
sys.path.insert(0, str(BUILD / "python"))
pytest.register_assert_rewrite(
    "backend_cases",
    "child",
    "harness",
    "cli_harness",
    "emulated",
    "installed",
    "properties",
    "simulated",
)


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture
def cli(tmp_path):
    from cli_harness import Cli  # It imports the module under test, which needs sys.path set.

    return Cli(BUILD / "bin/tenon", tmp_path)


@pytest.fixture(scope="session")
def sdk(tmp_path_factory):
    """An install of the build that has been moved. Tests share it, so they must not change it."""
    from installed import Sdk

    if "TENON_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("the release build tests the install: other programs cannot link this one")
    return Sdk(BUILD, tmp_path_factory.mktemp("sdk").resolve())


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    """Finds the test plugins. Fails a test that breaks the simulated device's rules, or leaks."""
    from simulated import Simulator

    monkeypatch.setenv("TENON_PLUGIN_PATH", str(BUILD / "tests/plugins"))
    simulator = Simulator(tmp_path / "simulated.log")
    yield simulator
    simulator.check_clean()


def emulator_for(device, monkeypatch):
    from emulated import Emulator

    monkeypatch.setenv("TENON_PLUGIN_PATH", str(BUILD / "tests/plugins"))
    emulator = Emulator(BUILD / "tests/plugins", device)
    yield emulator
    emulator.check_clean()


@pytest.fixture
def gpu(monkeypatch):
    """An emulated GPU with warps of 32. Fails a test that leaks any of its resources."""
    yield from emulator_for(0, monkeypatch)


@pytest.fixture(params=[0, 1], ids=WARPS)
def each_gpu(request, monkeypatch):
    yield from emulator_for(request.param, monkeypatch)


def pytest_generate_tests(metafunc):
    """Repeats the tests that are marked also_on_gpu: a quarter, unless every case is asked for."""
    from emulated import EVERY_CASE

    test = metafunc.definition
    if not test.get_closest_marker("also_on_gpu") or test.get_closest_marker("cpu_only"):
        return
    # Each test of the sample gets one of the two devices.
    devices = [i for i in (0, 1) if EVERY_CASE or zlib.crc32(test.name.encode()) % 8 == i]
    if devices:
        names = [pytest.HIDDEN_PARAM, *(WARPS[i] for i in devices)]
        metafunc.parametrize("preferred_gpu", [None, *devices], ids=names, indirect=True)


def pytest_collection_modifyitems(items):
    """On a GPU, one of the CPU's instruction sets is enough."""

    def is_redundant(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_gpu = parameters.get("preferred_gpu") is not None
        return on_gpu and parameters.get("isa", "portable") != "portable"

    items[:] = [item for item in items if not is_redundant(item)]


@pytest.fixture(autouse=True)
def preferred_gpu(request, monkeypatch):
    """Puts the emulated GPU before the CPU in every session, if the test has this parameter."""
    if (device := getattr(request, "param", None)) is not None:
        request.getfixturevalue("gpu")
        monkeypatch.setenv("TENON_PROVIDERS", f"emulated:device={device}")
    return device


@pytest.fixture(autouse=True)
def collect_specimens(request, monkeypatch, preferred_gpu):
    if (folder := os.environ.get("TENON_SPECIMENS")) and preferred_gpu is None:
        from specimens import collecting

        from tenon import InferenceSession

        run = collecting(InferenceSession.run, folder, request.node.nodeid)
        monkeypatch.setattr(InferenceSession, "run", run)


@pytest.fixture
def rng(request):
    """A generator whose seed is the test's name, so that a failure repeats on its own."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["portable", "neon", "avx2", "avx512"])
def isa(request, monkeypatch):
    """Runs the test once under each cap on the CPU provider's instruction set.

    A cap that this machine cannot reach gives the best instruction set below it.
    """
    monkeypatch.setenv("TENON_CPU_ISA", request.param)
    return request.param


@pytest.fixture(scope="session")
def needs_openvino():
    if not (BUILD / "lib/tenon/plugins/libtenon_openvino.so").exists():
        assert importlib.util.find_spec("openvino") is None, "its SDK is here, so build the plugin"
        pytest.skip("built without OpenVINO")
