"""Packages from conda-forge, each in a folder of its own under build/clients."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.store import ROOT, WorkloadError

FOLDER = ROOT / "build/clients"
CHANNEL = ("--override-channels", "--channel=conda-forge")


def _micromamba(*arguments: str | Path) -> bytes:
    try:
        return subprocess.check_output(["micromamba", *arguments, *CHANNEL])
    except FileNotFoundError:
        raise WorkloadError("install micromamba, which fetches conda-forge's packages") from None
    except subprocess.CalledProcessError as error:
        raise WorkloadError(error) from None


def install(name: str, version: str, *, build: str = "*", alone: bool = False) -> Path:
    """The package's prefix. With `alone`, it lacks what the package depends on."""
    prefix = FOLDER / f"{name}-{version}"
    finished = prefix / "finished"
    if finished.exists():
        return prefix
    print(f"Installing {name} {version} into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    wanted = f"{name}={version}={build}"
    if alone:  # Even with --no-deps, micromamba would solve for them.
        found = json.loads(_micromamba("search", "--json", wanted))["result"]["pkgs"]
        if not found:
            raise WorkloadError(f"conda-forge has no {wanted} for this machine")
        wanted = found[0]["url"]
    _micromamba("create", "--yes", "--quiet", "--prefix", prefix, wanted)
    finished.touch()
    return prefix
