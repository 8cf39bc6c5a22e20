"""What Linux says about this machine and this process."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

NOTABLE_FEATURES = ("avx2", "avx512f", "avx512_vnni", "amx_tile", "asimd", "sve")


@dataclass(frozen=True)
class Machine:
    processor: str
    architecture: str
    features: list[str]
    cores: int
    cpus: int
    load: float
    python: str
    tenon_settings: dict[str, str]


def _fields(file: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in Path(file).read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def cpus() -> int:
    return len(os.sched_getaffinity(0))


def cores() -> int:
    """How many physical cores this process may use."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    try:
        return len({Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})
    except OSError:
        return cpus()


def peak_mib() -> float:
    # Not getrusage: there, a child inherits the peak of its parent.
    return int(_fields("/proc/self/status")["VmHWM"].split()[0]) / 1024


def proportional_mib(process: int) -> float:
    """Its resident memory, in which a page that n processes share counts 1/n."""
    return int(_fields(f"/proc/{process}/smaps_rollup")["Pss"].split()[0]) / 1024


def describe() -> Machine:
    info = _fields("/proc/cpuinfo")
    flags = info.get("flags", info.get("Features", "")).split()
    return Machine(
        processor=info.get("model name", f"CPU part {info.get('CPU part', 'unknown')}"),
        architecture=platform.machine(),
        features=[feature for feature in NOTABLE_FEATURES if feature in flags],
        cores=cores(),
        cpus=cpus(),
        load=round(os.getloadavg()[0], 2),
        python=platform.python_version(),
        tenon_settings={
            name: os.environ[name]
            for name in ("TENON_CPU_ISA", "TENON_PROVIDERS")
            if name in os.environ
        },
    )
