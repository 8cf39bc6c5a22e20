"""pip builds the core and a provider from a git URL. It takes ten minutes."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.full


def test_pip_installs_from_a_git_url(venv):
    # A repository of the files as they are, committed or not.
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    copy = venv.folder / "repository"
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All files"]):
        venv.run(*git, *words)

    venv.pip("install", f"git+{copy.as_uri()}")
    venv.pip("install", f"git+{copy.as_uri()}#subdirectory=plugins/openvino")
    shutil.rmtree(copy)
    for provider in ("cpu", "openvino"):
        venv.check_python(provider)
        venv.check_command(venv.tenon, "-p", provider)
