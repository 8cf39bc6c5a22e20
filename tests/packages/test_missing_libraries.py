"""A source install that lacks a library."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("project", "packages"),
    [(".", "libfmt-dev libre2-dev libutf8proc-dev"), ("custom_ops", "pkg-config libjpeg-dev")],
)
def test_the_error_names_the_packages(machine, project, packages):
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        ".",
        ROOT / project,
    ]
    hidden = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_fmt=ON"
    done = machine.execute(
        *command, "--skip-dependency-check", hidden, PKG_CONFIG_LIBDIR="/absent", PKG_CONFIG_PATH=""
    )
    assert done.returncode != 0
    assert f"apt-get install {packages}" in done.stdout + done.stderr


def test_bootstrap_installs_every_package_that_an_error_names():
    named = re.findall(
        r"tenon_need\(\S+ .* (\S+)\)", (ROOT / "cmake/Dependencies.cmake").read_text()
    )
    installed = re.findall(r'^ +"(\S+)  ', (ROOT / "scripts/bootstrap").read_text(), re.MULTILINE)
    assert len(named) > 10 and set(named) - {"package"} <= set(installed)
