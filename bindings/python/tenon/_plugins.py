"""Adds providers and operator libraries, for all later sessions of the process."""

from __future__ import annotations

import os

from tenon import _native
from tenon._errors import InvalidArgument


def _encode(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgument("expected a path, found text with a NUL character")
    return encoded


def register_plugin_file(path: str | os.PathLike[str]) -> None:
    """Opens a plugin's file now, whatever its name. It comes before any found in a folder."""
    _native.register_plugin_file(_encode(path))


def add_plugin_folder(path: str | os.PathLike[str]) -> None:
    """Adds a folder to search, after those in TENON_PLUGIN_PATH and before Tenon's own."""
    _native.add_plugin_folder(_encode(path))


def plugin_folders() -> list[str]:
    """The folders that are searched, in order."""
    return [os.fsdecode(folder) for folder in _native.plugin_folders()]
