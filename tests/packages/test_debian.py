"""The Debian packages, installed by dpkg below a root of their own."""

import shutil
import subprocess

import pytest

pytestmark = [pytest.mark.full, pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")]


def test_openvino_comes_and_goes(machine, build_dir):
    machine.run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", machine.folder / "debs")
    debs = {path.name.split("_")[0]: path for path in machine.folder.glob("debs/*.deb")}
    # It knows what this system has, so it checks the packages' dependencies.
    root = machine.folder / "root"
    for folder in ("info", "updates"):
        (root / "var/lib/dpkg" / folder).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    dpkg = ["dpkg", f"--root={root}", "--log=dpkg.log", "--no-triggers", "--force-not-root"]
    dpkg += ["--force-script-chrootless", "--force-bad-path"]
    tenon = root / "usr/bin/tenon"

    machine.run(*dpkg, "--install", debs["libtenon"], debs["tenon"], debs["tenon-cpu"])
    assert list(machine.providers(tenon)) == ["cpu"]
    before = set(root.glob("usr/**/*"))

    assert (
        "depends on tenon-openvino-runtime"
        in machine.execute(*dpkg, "--install", debs["tenon-openvino"]).stderr
    )
    machine.run(*dpkg, "--install", debs["tenon-openvino-runtime"], debs["tenon-openvino"])
    machine.check_command(tenon, "-p", "openvino:fallback=false")
    plugin = root / "usr/lib/tenon/plugins/libtenon_openvino.so"
    assert "[$ORIGIN/../openvino]" in subprocess.check_output(
        ["readelf", "--dynamic", plugin], text=True
    )

    machine.run(*dpkg, "--remove", "tenon-openvino", "tenon-openvino-runtime")
    assert set(root.glob("usr/**/*")) == before
    assert list(machine.providers(tenon)) == ["cpu"]
    machine.check_command(tenon)

    machine.run(*dpkg, "--install", *debs.values())  # It refuses a file that two packages have.
    assert {"cpu", "openvino", "rocm", "image_decoder"} <= machine.providers(tenon).keys()
    assert (root / "usr/lib/cmake/Tenon/TenonConfig.cmake").exists()
