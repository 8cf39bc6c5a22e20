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
sys.path.insert(0, str(BUILD / "python"))
pytest.register_assert_rewrite(
    "backend_cases", "harness", "cli_harness", "installed", "properties", "simulated"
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
