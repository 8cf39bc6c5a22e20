"""Tenon as users install it. These tests need a package index, and a finished release build."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD_DIR", ROOT / "build/release")).resolve()
DIGITS = ROOT / "examples/digits"


class Machine:
    """Runs commands in a folder outside the checkout, with none of Tenon's variables."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("TENON_", "LD_", "PYTHONPATH"))
        }
        for name in ("model.onnx", "samples.json"):
            shutil.copy(DIGITS / name, folder)

    def execute(self, *command, **variables):
        return subprocess.run(
            command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True
        )

    def run(self, *command, **variables):
        done = self.execute(*command, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def providers(self, tenon):
        return {one["name"]: one for one in json.loads(self.run(tenon, "providers", "--json"))}

    def check_command(self, tenon, *options):
        self.run(tenon, "run", "model.onnx", "samples.json", "-o", "out.json", *options)
        (rows,) = json.loads((self.folder / "out.json").read_text()).values()
        assert [row.index(max(row)) for row in rows] == json.loads(
            (DIGITS / "labels.json").read_text()
        )


class Venv(Machine):
    """A fresh virtual environment."""

    def __init__(self, folder):
        super().__init__(folder)
        home = folder / "my venv é"
        self.run(sys.executable, "-m", "venv", "--without-pip", home)
        self.python, self.tenon = home / "bin/python", home / "bin/tenon"
        (self.site,) = home.glob("lib/*/site-packages")

    def pip(self, verb, *arguments, check=True, **variables):
        pins = (ROOT / "requirements/build.txt").read_text()
        (self.folder / "pins.txt").write_text(
            "\n".join(re.findall(r"^(?:numpy|ml_dtypes)=.*", pins, re.M))
        )
        more = ["--no-compile", "-c", "pins.txt"] if verb == "install" else ["--yes"]
        command = [sys.executable, "-m", "pip", "--python", self.python, verb, *more, *arguments]
        return (self.run if check else self.execute)(*command, **variables)

    def check_python(self, provider="cpu"):
        program = f"""
import json, tenon
session = tenon.InferenceSession("model.onnx", providers=["{provider}"])
assert "{provider}" in [step.provider for step in session.steps()]
samples = json.load(open("samples.json"))
print(session.run(None, samples)[0].argmax(1).tolist())
"""
        assert json.loads(self.run(self.python, "-c", program)) == json.loads(
            (DIGITS / "labels.json").read_text()
        )


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return Venv(tmp_path_factory.mktemp("venv"))
