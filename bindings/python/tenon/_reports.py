"""Which providers, operator libraries and devices there are."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass

from tenon import _native, _plugins
from tenon._requests import GPU_PROVIDERS, ORT_NAMES


@dataclass(frozen=True)
class PluginOption:
    """An option of a provider's own."""

    name: str
    alias: str  # Another name for it, or empty.
    type: str  # "text", "int" or "bool".
    default: str
    help: str


@dataclass(frozen=True)
class Plugin:
    """A plugin as found, with the fields of `tenon providers --json`."""

    name: str
    kind: str  # "provider" or "operators".
    version: str
    path: str
    available: bool  # Whether it can be used here.
    reason: str  # Why it cannot.
    devices: list[str]
    options: list[PluginOption]


def providers() -> list[Plugin]:
    """Opens every provider and operator library, and tells whether each can run here."""
    _plugins.discover()
    return [
        Plugin(
            name,
            kind,
            version,
            os.fsdecode(path),
            available,
            reason,
            devices,
            [PluginOption(*one) for one in options],
        )
        for name, kind, version, path, available, reason, devices, options in _native.plugins()
    ]


def get_all_providers() -> list[str]:
    """onnxruntime's names for the providers that Tenon knows of, installed or not."""
    return list(ORT_NAMES.values())


def get_available_providers() -> list[str]:
    """Those of `get_all_providers` that can run here, best first. `providers` tells more."""
    _plugins.discover()
    return _native.available_providers()


def get_device() -> str:
    """Returns "GPU" if a provider for NVIDIA's or AMD's can run here, and otherwise "CPU"."""
    available = get_available_providers()
    return "GPU" if any(ORT_NAMES[name] in available for name in GPU_PROVIDERS) else "CPU"


class OrtHardwareDeviceType(enum.IntEnum):
    """The kinds of device."""

    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    """A processor. Its `metadata` has a "Description"."""

    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider with one of its devices, for `SessionOptions.add_provider_for_devices`."""

    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str]
    ep_options: dict[str, str]  # That choose the device.
    device: OrtHardwareDevice


def get_ep_devices() -> list[OrtEpDevice]:
    """The devices of all providers that can run here. The CPU provider's comes first."""
    _plugins.discover()
    return [
        OrtEpDevice(
            name,
            vendor,
            metadata,
            options,
            OrtHardwareDevice(OrtHardwareDeviceType(hardware[0]), *hardware[1:]),
        )
        for name, vendor, metadata, options, hardware in _native.devices()
    ]
