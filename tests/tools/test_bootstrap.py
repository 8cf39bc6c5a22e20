"""scripts/bootstrap on pretended systems, where the programs that install only take notes."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REAL = ["bash", "cmp", "cp", "dirname", "echo", "env", "grep", "mkdir", "rm", "sed", "xargs"]
PRETENDED = {
    "uname": "echo x86_64",
    "id": "echo 0",
    "dpkg-query": 'grep "" "$HOME/packages" || true',
    "apt-get": 'for word; do echo "$word installed"; done >>"$HOME/packages"',
    "python": 'if [[ $2 == venv ]]; then mkdir -p "$3/bin"; cp "$0" "$3/bin"; >"$3/bin/pip"; fi',
}


class System:
    def __init__(self, home):
        self.home = home
        for folder in ("scripts", "requirements"):
            shutil.copytree(ROOT / folder, home / folder)
        (home / "bin").mkdir()
        for name in REAL:
            (home / "bin" / name).symlink_to(shutil.which(name))
        for name, body in PRETENDED.items():
            self.pretend(name, body)

    def pretend(self, name, body):
        program = self.home / "bin" / name
        program.write_text(f'#!/usr/bin/env bash\necho "{name} $*" >>"$HOME/notes"\n{body}\n')
        program.chmod(0o755)

    def bootstrap(self, *arguments, status=0):
        """Gives what the script printed, and the commands that would have installed something."""
        notes = self.home / "notes"
        notes.write_text("")
        environment = {"HOME": self.home, "PATH": self.home / "bin", "PYTHON": "python"}
        command = [self.home / "scripts/bootstrap", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        installs = [line for line in notes.read_text().splitlines() if " install " in line]
        return done.stdout + done.stderr, "\n".join(installs)


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


def test_each_tier_adds_only_what_is_missing(system):
    said, installs = system.bootstrap("--minimal")
    assert "Installing with apt: g++ cmake" in said and "onnx==" in said
    assert "libhwy-dev" in installs and "build.txt" in installs
    assert "gtest" not in installs and "test.txt" not in installs and "jpeg" not in installs

    _, installs = system.bootstrap()
    assert "libgtest-dev" in installs and "test.txt" in installs and "libjpeg-dev" in installs
    assert "openvino.txt" in installs
    assert "libhwy-dev" not in installs and "qemu" not in installs

    assert "qemu-user" in system.bootstrap("--full")[1]
    for tier in (["--minimal"], [], ["--full"]):
        assert system.bootstrap(*tier) == ("", "")


def test_a_changed_list_is_installed_until_that_succeeds(system):
    system.bootstrap()
    (system.home / "requirements/test.txt").write_text("other==1\n")
    python = system.home / ".venv/bin/python"
    working = python.read_text()
    python.write_text(working + "exit 1\n")
    system.bootstrap(status=1)
    python.write_text(working)
    assert "test.txt" in system.bootstrap()[1]


def test_a_user_needs_sudo(system):
    system.pretend("id", "echo 1000")
    said, installs = system.bootstrap(status=1)
    assert "As root, run: apt-get install g++" in said and not installs

    system.pretend("sudo", '"$@"')
    assert system.bootstrap()[1].startswith("sudo ")


def test_without_apt_it_lists_the_needs(system):
    (system.home / "bin/apt-get").unlink()
    said, installs = system.bootstrap("--minimal")
    assert "CMake 3.25 or newer" in said and "GoogleTest" not in said
    assert installs.startswith("python -m pip install")


def test_an_unknown_argument_installs_nothing(system):
    said, installs = system.bootstrap("--ful", status=2)
    assert 'unknown argument "--ful"' in said and "Usage:" in said and not installs
