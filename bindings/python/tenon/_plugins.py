"""Adds providers and operator libraries, for all later sessions of the process."""

from __future__ import annotations

import os
from typing import TypeAlias

from _tenon_launcher import installed_plugin_folders

from tenon import _native

Path: TypeAlias = "str | os.PathLike[str]"


def discover() -> None:
    """Adds the folders of installed wheels. It looks again whenever a package has come or gone."""
    for folder in installed_plugin_folders():
        _native.add_plugin_folder(os.fsencode(folder))


def register_plugin_file(path: Path) -> None:
    """Opens a plugin's file now, whatever its name. It comes before any found in a folder."""
    _native.register_plugin_file(os.fsencode(path))


def add_plugin_folder(path: Path) -> None:
    """Adds a folder to search, after those in TENON_PLUGIN_PATH and before Tenon's own."""
    _native.add_plugin_folder(os.fsencode(path))


def plugin_folders() -> list[str]:
    """The folders that are searched, in order."""
    discover()
    return [os.fsdecode(folder) for folder in _native.plugin_folders()]


def register_execution_provider_library(registration_name: str, library_path: Path) -> None:
    """As `register_plugin_file`, under a name by which it can be unregistered."""
    _native.register_provider_library(registration_name, os.fsencode(library_path))


def unregister_execution_provider_library(registration_name: str) -> None:
    """Sessions that have the provider keep it."""
    _native.unregister_provider_library(registration_name)


def provider_names() -> list[str]:
    """Of those that are installed, whether or not they can run. Opens none."""
    discover()
    return [name for name, kind, _, _ in _native.plugin_files() if kind == "provider"]


def registered_files() -> list[str]:
    """The plugins that a search of the folders would not give."""
    folders = {os.path.normpath(folder) for folder in plugin_folders()}
    files = _native.plugin_files()
    has_rival = {(name, kind) for name, kind, _, is_shadowed in files if is_shadowed}
    used = [
        (name, kind, os.fsdecode(path))
        for name, kind, path, shadowed in files
        if path and not shadowed
    ]
    return [
        path
        for name, kind, path in used
        if os.path.dirname(path) not in folders
        or (name, kind) in has_rival
        or not os.path.basename(path).startswith("libtenon_")
    ]


def install_path(*parts: str) -> str:
    """A path below the folder that holds Tenon's bin and lib. The core's own plugins come last."""
    return os.path.normpath(
        os.path.join(os.fsdecode(_native.plugin_folders()[-1]), "../../..", *parts)
    )
