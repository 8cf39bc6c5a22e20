"""Finds a checkout's source files and sorts them by language."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

C_FAMILY_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".cuh", ".inc"}
OUTPUT_FOLDERS = {"build", "dist"}


@dataclass
class Sources:
    c_family: list[Path] = field(default_factory=list)
    python: list[Path] = field(default_factory=list)
    shell: list[Path] = field(default_factory=list)


def _holds_source(folder: Path, root: Path) -> bool:
    hidden = folder.name.startswith(".") and folder.name != ".ci"
    output = folder.parent == root and folder.name in OUTPUT_FOLDERS
    generated = any((folder / marker).exists() for marker in ("pyvenv.cfg", "CMakeCache.txt"))
    frozen = folder == root / "tests/abi/frozen"  # Not even its layout may change.
    return not (hidden or output or generated or frozen)


def _walk(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if _holds_source(Path(parent, name), root)]
        yield from filter(Path.is_file, (Path(parent, name) for name in names))


def _interpreter(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.readline().strip() if stream.read(2) == b"#!" else b""


def find(root: Path) -> Sources:
    """Reads the folder and not git's index, so that new files and unpacked archives count too."""
    found = Sources()
    for file in sorted(_walk(root)):
        if file.suffix in C_FAMILY_SUFFIXES:
            found.c_family.append(file)
        elif file.suffix in {".py", ".pyi"} or b"python" in _interpreter(file):
            found.python.append(file)
        elif file.suffix == ".sh" or _interpreter(file).endswith(b"sh"):
            found.shell.append(file)
    return found
