"""Makes self-contained wheels from a finished build. scripts/package builds, and runs this."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE = "runtime"
# These come from their vendors' wheels, or with the driver.
VENDORS_LIBRARIES = ["libopenvino*", "libamdhip64*"]


class PackagingError(Exception):
    """A wheel cannot be made."""


def _run(*command: str | Path) -> str:
    # auditwheel seeks patchelf on the path, and that lies beside this Python.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    if done.returncode != 0:
        raise PackagingError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _tool(module: str, *arguments: str | Path) -> None:
    _run(sys.executable, "-m", module, *arguments)


def _setting(build: Path, name: str) -> str:
    found = re.search(rf"^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    return found[1] if found else ""


def possible_wheels(build: Path) -> list[str]:
    return [CORE, *filter(None, _setting(build, "TENON_PLUGIN_WHEELS").split(";"))]


def _only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def _build(name: str, build: Path, folder: Path) -> Path:
    """As `pip wheel` would make it, with the system's libraries outside."""
    project = {CORE: ROOT, "ops": ROOT / "custom_ops"}.get(name, ROOT / "plugins" / name)
    settings = {
        "cmake.source-dir": ROOT / "cmake/packages/prebuilt",
        "cmake.define.TENON_BUILD_DIR": build,
        "build.targets": "all",
    }
    options = [f"--config-setting={key}={value}" for key, value in settings.items()]
    _tool(
        "build",
        "--wheel",
        "--no-isolation",
        "--skip-dependency-check",
        *options,
        "-o",
        folder,
        project,
    )
    return _only(folder, "*.whl")


def _unpack(wheel: Path) -> Path:
    _tool("wheel", "unpack", "--dest", wheel.parent / "files", wheel)
    return _only(wheel.parent / "files", "*")


def _pack(files: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    _tool("wheel", "pack", "--dest-dir", folder, files)
    return _only(folder, "*.whl")


def _add_openblas(files: Path, library: Path) -> None:
    """The CPU plugin opens it late, so auditwheel cannot know. Its name is no other copy's."""
    copy = files / "tenon/lib/tenon/libtenon-openblas.so"
    shutil.copyfile(library, copy)
    _run("patchelf", "--set-soname", copy.name, copy)


def _owner_of(pattern: str) -> str:
    return _run("dpkg-query", "--search", pattern).partition(":")[0]


def _add_notices(files: Path, more: list[str]) -> None:
    """Of each Debian package that a library came from, and the licences that those refer to."""
    info = _only(files, "*.dist-info")
    # auditwheel puts a hash into each name.
    names = (re.sub(r"-[0-9a-f]{8}\b", "", library.name) for library in files.glob("*.libs/*"))
    architecture = sysconfig.get_config_var("MULTIARCH")
    packages = [*more, *(_owner_of(f"*/{architecture}/{name}") for name in names)]
    for package in packages:
        (folder := info / "licenses" / package).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / "copyright")
    for notice in list(files.rglob("copyright")):
        text = notice.read_text(errors="replace")
        for path in map(Path, re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text)):
            if path.exists():
                (folder := info / "licenses/common-licenses").mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / path.name)


def make(name: str, build: Path, output: Path) -> Path:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        wheel, added = _build(name, build, folder / "plain"), []
        if name == CORE:
            openblas = Path(_setting(build, "TENON_OPENBLAS"))
            _add_openblas(files := _unpack(wheel), openblas)
            wheel, added = _pack(files, folder / "whole"), [_owner_of(str(openblas.resolve()))]
        excluded = [f"--exclude={pattern}" for pattern in VENDORS_LIBRARIES]
        _tool("auditwheel", "repair", "-z0", *excluded, "--wheel-dir", folder / "repaired", wheel)
        _add_notices(files := _unpack(_only(folder / "repaired", "*.whl")), added)
        wheel = _pack(files, folder / "done")
        output.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(wheel, output / wheel.name))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    try:
        for name in possible_wheels(arguments.build):
            wheel = make(name, arguments.build.resolve(), arguments.output)
            print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB")
    except (PackagingError, OSError) as error:
        print(f"wheels: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
