"""Runs clang-tidy over a build's sources in parallel, and remembers which of them passed.

A pass is stored under a digest of all that could change it: the tool, its settings, the flags, and
the contents of the file and of every header that it includes. The checkout's own path is left out,
so clones share their passes.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# From version 22 on, clang-tidy passes over system headers, which halves its time.
CLANG = "clang-22"
CLANG_TIDY = "clang-tidy-22"
CHECK = (CLANG_TIDY, "--quiet", "--experimental-custom-checks", "--checks=custom-*")

# A build holds only its own architecture's kernels. The others are known by a word in their names.
INSTRUCTION_SET_FLAGS = {
    "neon": ("--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod"),
    "avx2": ("--target=x86_64-linux-gnu", "-march=x86-64-v3"),
    "avx512": ("--target=x86_64-linux-gnu", "-march=x86-64-v4"),
}
# The build's flags are meant for GCC.
TOLERATE_GCC_FLAGS = ("-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument")


@dataclass(frozen=True)
class Unit:
    """A source file and one way to compile it."""

    file: Path
    directory: Path
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    files_read: Sequence[Path]
    cached: bool = False
    complaint: str | None = None


def _read_units(database: Path) -> list[Unit]:
    units = []
    for entry in json.loads(database.read_text()):
        flags = shlex.split(entry["command"])[1:]
        for option in ("-o", "-c"):
            position = flags.index(option)
            del flags[position : position + 2]
        file = Path(entry["file"]).resolve()
        units.append(Unit(file, Path(entry["directory"]), (*flags, *TOLERATE_GCC_FLAGS)))
    return units


def _foreign_unit(file: Path, built: Sequence[Unit]) -> Unit | None:
    """Describes a kernel of another architecture, with the flags of a file beside it."""
    words = file.stem.split("_")
    target = next((flags for word, flags in INSTRUCTION_SET_FLAGS.items() if word in words), None)
    sibling = next((unit for unit in built if unit.file.parent == file.parent), None)
    if file.suffix != ".cc" or target is None or sibling is None:
        return None
    portable = (flag for flag in sibling.flags if not flag.startswith("-m"))
    return Unit(file, sibling.directory, (*portable, *target))


def _run(command: Sequence[str | Path], directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")


def _prerequisites(make_rule: str) -> list[str]:
    words = re.findall(r"(?:\\.|[^\s\\])+", make_rule.partition(": ")[2])
    return [re.sub(r"\\(.)", r"\1", word).replace("$$", "$") for word in words]


class _Checker:
    """Checks units of one checkout. Any thread may call it."""

    def __init__(self, root: Path, passes: Path) -> None:
        self._root = root
        self._passes = passes
        self._resolve = cache(Path.resolve)
        self._digest = cache(lambda file: hashlib.sha256(file.read_bytes()).hexdigest())
        # The lines after the first name the processor, which has no bearing on the result.
        self._version = _run([CLANG_TIDY, "--version"], root).stdout.strip().splitlines()[0]

    def _key(self, unit: Unit, files_read: Sequence[Path]) -> str:
        settings = [
            folder / ".clang-tidy"
            for folder in unit.file.parents
            if folder.is_relative_to(self._root) and (folder / ".clang-tidy").exists()
        ]
        parts = [self._version, self._digest(Path(__file__)), *unit.flags]
        parts += (f"{file} {self._digest(file)}" for file in (*settings, *files_read))
        text = "\n".join(parts).replace(str(self._root), "<root>")
        return hashlib.sha256(text.encode()).hexdigest()

    def __call__(self, unit: Unit) -> Outcome:
        scan = _run([CLANG, *unit.flags, "-w", "-M", unit.file], unit.directory)
        if scan.returncode != 0:
            return Outcome([unit.file], complaint=scan.stderr)
        files_read = [unit.directory / name for name in _prerequisites(scan.stdout)]
        marker = self._passes / self._key(unit, files_read)
        files_read = [self._resolve(file) for file in files_read]
        if marker.exists():
            return Outcome(files_read, cached=True)

        # Anchored, so that the folders above the checkout cannot hide its headers.
        root = re.escape(str(self._root))
        filters = [f"--header-filter=^{root}/", f"--exclude-header-filter=^{root}/(build|\\.venv)/"]
        tidy = _run([*CHECK, *filters, unit.file, "--", *unit.flags], unit.directory)
        if tidy.returncode != 0:
            return Outcome(files_read, complaint=tidy.stdout + tidy.stderr)
        marker.touch()
        return Outcome(files_read)


def check(
    root: Path, database: Path, files: Sequence[Path], passes: Path, more: Sequence[Unit] = ()
) -> bool:
    """Prints what is wrong with `files`. One that nothing compiles or includes is wrong too.

    `more` describes compilations that the database lacks.
    """
    built = [unit for unit in _read_units(database) if unit.file in files]
    skipped = sorted(set(files) - {unit.file for unit in built})
    units = built + [unit for file in skipped if (unit := _foreign_unit(file, built))]
    units += more

    passes.mkdir(parents=True, exist_ok=True)
    unreached = set(files)
    cached = failed = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for unit, outcome in zip(units, pool.map(_Checker(root, passes), units), strict=True):
            unreached.difference_update(outcome.files_read)
            cached += outcome.cached
            if outcome.complaint is not None:
                failed += 1
                print(f"{unit.file.relative_to(root)}:\n{outcome.complaint}", flush=True)
    for file in sorted(unreached):
        print(f"{file.relative_to(root)}: error: nothing compiles or includes this file")
    print(f"{len(units)} files: {cached} passed before, {failed} failed", flush=True)
    return not failed and not unreached
