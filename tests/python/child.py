"""Runs a Python program in a process of its own, with the build under test on its path."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import tenon


def start(folder, program, *arguments, before=(), **variables):
    """`before` is a command that runs Python in turn."""
    (script := Path(folder, "program.py")).write_text(textwrap.dedent(program))
    path = {"PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    return subprocess.Popen(
        [*before, sys.executable, script, *arguments],
        cwd=folder,
        env=os.environ | path | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, seconds=120):
    """What it prints, and what it complains of. It must succeed."""
    try:
        output, errors = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert process.returncode == 0, output + errors
    return output.strip(), errors


def run(*arguments, **options):
    return finish(start(*arguments, **options))[0]
