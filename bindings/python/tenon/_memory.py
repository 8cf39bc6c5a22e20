"""Devices and their memory, as onnxruntime names them, and allocators that sessions share."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass

from tenon import _native, _plugins
from tenon._errors import InvalidArgument

_VENDORS = {"cuda": 0x10DE, "hip": 0x1002}


def memory_of(device_type: str, device_id: int = 0) -> _native.Memory:
    """`device_type` is "cpu", "cuda", "rocm", or the name that a plugin gives its memory."""
    if not isinstance(device_type, str):
        raise InvalidArgument(f'expected a device such as "cpu" or "cuda", found {device_type!r}')
    name = device_type.lower()
    if name in ("cuda", "gpu"):
        # Programs say "cuda" for AMD's GPUs too, as they do to PyTorch.
        installed = _plugins.provider_names()
        name = "hip" if "rocm" in installed and "cuda" not in installed else "cuda"
    elif name != "cpu":
        _plugins.discover()
    # PyTorch gives None as the index of the CPU.
    return _native.Memory("hip" if name == "rocm" else name, device_id or 0)


def name_of(memory: _native.Memory) -> str:
    name = "cpu" if memory.is_host() else memory.name().lower()
    return "rocm" if name == "hip" else name


class OrtAllocatorType(enum.IntEnum):
    """Whether an allocator keeps the memory that is given back to it."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    """All but DEFAULT mean the host's memory."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    """A memory, by a name such as "Cpu" or "Cuda" and an index."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    @staticmethod
    def _of(memory: _native.Memory) -> OrtMemoryInfo:
        allocator = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
        return OrtMemoryInfo(memory.name(), allocator, memory.index(), OrtMemType.DEFAULT)

    def _memory(self) -> _native.Memory:
        return memory_of(
            self.name if self.mem_type == OrtMemType.DEFAULT else "cpu", self.device_id
        )


class OrtDevice:
    """The host or a device. `make` gives one."""

    def __init__(self, memory: _native.Memory) -> None:
        self._memory = memory

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        """The name tells the vendor."""
        return OrtDevice(memory_of(ort_device_name, device_id))

    def device_id(self) -> int:
        """Its index among those of its name."""
        return self._memory.index()

    def device_type(self) -> int:
        """0 for the host, and 1 for any device."""
        return 0 if self._memory.is_host() else 1

    def device_vendor_id(self) -> int:
        """Its vendor's PCI number, or 0."""
        return _VENDORS.get(self._memory.name().lower(), 0)


class OrtArenaCfg:
    """An arena's settings: a dict of them, or the first four in order. -1 is a default."""

    _KEYS = (
        "max_mem",
        "arena_extend_strategy",
        "initial_chunk_size_bytes",
        "max_dead_bytes_per_chunk",
    )

    def __init__(self, *settings: Mapping[str, int] | int) -> None:
        numbers = [number for number in settings if isinstance(number, int)]
        if len(settings) == 1 and isinstance(settings[0], Mapping):
            self._settings = dict(settings[0])
        elif len(settings) == len(numbers) == len(self._KEYS):
            self._settings = dict(zip(self._KEYS, numbers, strict=True))
        else:
            raise InvalidArgument(f"expected a dict or {', '.join(self._KEYS)}, found {settings}")


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    """Makes a host allocator for the sessions whose "session.use_env_allocators" is "1"."""
    create_and_register_allocator_v2("cpu", mem_info, {}, arena_cfg)


def create_and_register_allocator_v2(
    provider_type: str,
    mem_info: OrtMemoryInfo,
    provider_options: Mapping[str, str],
    arena_cfg: OrtArenaCfg | None,
) -> None:
    """The same for any provider's memory."""
    memory = mem_info._memory()
    is_arena = mem_info.allocator_type == OrtAllocatorType.ORT_ARENA_ALLOCATOR
    settings = list(arena_cfg._settings.items()) if arena_cfg else []
    _native.register_allocator(
        provider_type, dict(provider_options), memory.name(), memory.index(), is_arena, settings
    )
