"""Runs ONNX models, with the interface of onnxruntime."""

from tenon import _native
from tenon._errors import (
    EPFail,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
)
from tenon._plugins import add_plugin_folder, plugin_folders, register_plugin_file
from tenon._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    Step,
)

__version__ = _native.version()

__all__ = [
    "EPFail",
    "Error",
    "ExecutionMode",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "SessionOptions",
    "Step",
    "add_plugin_folder",
    "plugin_folders",
    "register_plugin_file",
]
