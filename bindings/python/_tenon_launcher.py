"""The `tenon` command of a wheel. It stands outside the package, to start without NumPy."""

import functools
import importlib.machinery
import os
import sys

ENTRY_POINT_GROUP = "tenon.plugins"


@functools.cache
def _packages_in(site: str, _modified_ns: int) -> list[str]:
    """importlib.metadata takes longer to import than a small model does to load."""
    packages = []
    for name in sorted(os.listdir(site)):
        if not name.endswith((".dist-info", ".egg-info")):
            continue
        try:
            with open(os.path.join(site, name, "entry_points.txt"), "rb") as file:
                text = file.read().decode(errors="replace")
        except OSError:
            continue
        in_group = False
        for line in map(str.strip, text.splitlines() if ENTRY_POINT_GROUP in text else ()):
            if line.startswith("["):
                in_group = line == f"[{ENTRY_POINT_GROUP}]"
            elif in_group and "=" in line and not line.startswith(("#", ";")):
                packages.append(line.partition("=")[2].strip())
    return packages


def _folders_of(package: str, sites: list[str]) -> list[str]:
    """Imports nothing."""
    folders = sites
    for part in package.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        folders = list(spec.submodule_search_locations or ()) if spec else []
    return folders


def installed_plugin_folders() -> list[str]:
    """Of the packages that entry points name, in the absolute folders of Python's path."""
    sites = [site for site in sys.path if isinstance(site, str) and os.path.isabs(site)]
    folders = []
    for site in sites:
        try:
            packages = _packages_in(site, os.stat(site).st_mtime_ns)
        except OSError:
            continue
        for package in packages:
            folders += _folders_of(package, [site, *sites])[:1]
    return folders


def environment_with(folders: list[str]) -> dict[str, str]:
    """For a child that is to find plugins in these folders too."""
    for folder in folders:
        if os.pathsep in folder:
            print(
                f"tenon: the plugins in {folder} are left out: its path has a colon",
                file=sys.stderr,
            )
    listed = [*os.environ.get("TENON_PLUGIN_PATH", "").split(os.pathsep), *folders]
    path = os.pathsep.join(dict.fromkeys(one for one in listed if one and os.pathsep not in one))
    return {**os.environ, "TENON_PLUGIN_PATH": path} if path else dict(os.environ)


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "tenon", "bin", "tenon")
    os.execve(program, [program, *sys.argv[1:]], environment_with(installed_plugin_folders()))
