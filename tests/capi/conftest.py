"""Loads the runtime under test: Tenon, or the library that TENON_TEST_RUNTIME names.

"onnxruntime" names the one in that Python package. A process has one environment, which these tests
make and release, so they cannot share a process with others that hold it.
"""

import importlib.util
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("custom", "helpers")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
OTHER = os.environ.get("TENON_TEST_RUNTIME")
NEWEST_COVERED_VERSION = 18


def pytest_addoption(parser):
    parser.addoption(
        "--every-function", action="store_true", help="fail if no test calls one up to version 18"
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if OTHER and (mark := item.get_closest_marker("differs")):
            item.add_marker(pytest.mark.xfail(reason=mark.args[0], **mark.kwargs))


@pytest.fixture(scope="session")
def runtime(request):
    from binding import SLOTS
    from helpers import BUILD, Ort

    path = OTHER or BUILD / "lib/libtenon.so"
    if OTHER == "onnxruntime":
        package = Path(importlib.util.find_spec(OTHER).origin).parent
        (path,) = package.glob("capi/libonnxruntime.so.*")
    api = Ort(path)
    yield api
    if request.config.getoption("--every-function"):
        covered = {name for name, slot in SLOTS.items() if slot[1] <= NEWEST_COVERED_VERSION}
        assert sorted(covered - api.called) == []


@pytest.fixture
def ort(runtime):
    runtime.escaped = []
    yield runtime
    runtime.release_all()
    if runtime.escaped:
        raise runtime.escaped[0]


@pytest.fixture
def test_plugins(monkeypatch):
    from helpers import BUILD

    monkeypatch.setenv("TENON_PLUGIN_PATH", str(BUILD / "tests/plugins"))
    return BUILD / "tests/plugins"
