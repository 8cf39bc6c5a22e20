"""Runs ONNX models, with the interface of onnxruntime: `import tenon as ort` works."""

import importlib
from typing import TYPE_CHECKING

from tenon import _native
from tenon._descriptions import NodeArg
from tenon._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from tenon._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from tenon._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from tenon._plugins import (
    add_plugin_folder,
    plugin_folders,
    register_execution_provider_library,
    register_plugin_file,
    unregister_execution_provider_library,
)
from tenon._session import InferenceSession

if TYPE_CHECKING:
    from tenon._alias import alias_onnxruntime
    from tenon._binding import IOBinding
    from tenon._details import ModelMetadata, Step
    from tenon._diagnosis import Explanation, Verification, explain, verify
    from tenon._memory import (
        OrtAllocatorType,
        OrtArenaCfg,
        OrtDevice,
        OrtMemoryInfo,
        OrtMemType,
        create_and_register_allocator,
        create_and_register_allocator_v2,
    )
    from tenon._reports import (
        OrtEpDevice,
        OrtHardwareDevice,
        OrtHardwareDeviceType,
        Plugin,
        PluginOption,
        get_all_providers,
        get_available_providers,
        get_device,
        get_ep_devices,
        providers,
    )
    from tenon._run_options import LoraAdapter, RunOptions
    from tenon._sparse import OrtSparseFormat, SparseTensor
    from tenon._values import OrtValue, copy_tensors
else:
    # What a first run does not need is imported when it is asked for.
    _LATER = {
        "_alias": "alias_onnxruntime",
        "_binding": "IOBinding",
        "_details": "ModelMetadata Step",
        "_diagnosis": "Explanation Verification explain verify",
        "_memory": "OrtAllocatorType OrtArenaCfg OrtDevice OrtMemoryInfo OrtMemType "
        "create_and_register_allocator create_and_register_allocator_v2",
        "_reports": "OrtEpDevice OrtHardwareDevice OrtHardwareDeviceType Plugin PluginOption "
        "get_all_providers get_available_providers get_device get_ep_devices providers",
        "_run_options": "LoraAdapter RunOptions",
        "_sparse": "OrtSparseFormat SparseTensor",
        "_values": "OrtValue copy_tensors",
    }

    def __getattr__(name: str) -> object:
        if name in ("backend", "capi", "ray", "transformers"):
            return importlib.import_module(f"tenon.{name}")
        for module, names in _LATER.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"tenon.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'tenon' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = _native.version()

# Pickles and tracebacks name a class by its module, and only this one is sure to stay.
for _class in [value for value in globals().values() if isinstance(value, type)]:
    _class.__module__ = __name__

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Explanation",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "LoraAdapter",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelMetadata",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "NotImplemented",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtSparseFormat",
    "OrtValue",
    "Plugin",
    "PluginOption",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "SparseTensor",
    "Step",
    "Verification",
    "add_plugin_folder",
    "alias_onnxruntime",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "explain",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "plugin_folders",
    "preload_dlls",
    "providers",
    "register_execution_provider_library",
    "register_plugin_file",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "unregister_execution_provider_library",
    "verify",
]
