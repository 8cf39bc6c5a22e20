"""ONNX's standard backend interface, as in onnx.backend.base. It needs the onnx package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import tenon
from tenon._requests import GPU_PROVIDERS, ORT_NAMES, Providers
from tenon._types import number_of

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]


def _providers_for(device: str | None) -> Providers | None:
    """For "CPU", "CUDA" or "CUDA:1". None if nothing here serves the device."""
    kind, _, index = (device or "CPU").upper().partition(":")
    if kind == "CPU":
        return ["cpu"]
    available = tenon.get_available_providers() if kind in ("CUDA", "GPU") else []
    names = [name for name in GPU_PROVIDERS if ORT_NAMES[name] in available and name != "tensorrt"]
    return [(names[0], {"device_id": index or "0"})] if names else None


def _declare(name: str, value: object) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        member = number_of(np.asarray(value[0]).dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, member, None)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, number_of(array.dtype), array.shape)


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, session: tenon.InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one input. Outputs go by place or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [argument.name for argument in self.session.get_inputs()]
            if len(values) != len(names):
                raise tenon.InvalidArgument(
                    f"expected the inputs {names}, found {len(values)} values"
                )
            inputs = dict(zip(names, values, strict=True))
        outputs = base.namedtupledict("Outputs", [one.name for one in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    """Keywords are `providers`, in place of the device's, and attributes of SessionOptions."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Of "CPU", "CUDA" and "CUDA:1". "CUDA" is AMD's GPU where there is no other."""
        return _providers_for(device) is not None

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether it loads."""
        try:
            cls.prepare(model, device, **kwargs)
        except tenon.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`model` is a ModelProto, a path, bytes or a session."""
        if isinstance(model, BackendRep):
            return model
        if isinstance(model, tenon.InferenceSession):
            return BackendRep(model)
        providers = kwargs.pop("providers", None) or _providers_for(device)
        if providers is None:
            raise tenon.EPFail(f'no provider for the device "{device}" can run here')
        options = tenon.SessionOptions()
        for name, value in kwargs.items():
            if hasattr(options, name):  # ONNX's test runner passes its tolerances too.
                setattr(options, name, value)
        return BackendRep(tenon.InferenceSession(model, options, providers))

    @classmethod
    def run_model(
        cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Prepares it, and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in its domain's newest opset unless `opset_version` names another."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], "node", [_declare(*x) for x in inputs.items()], outputs)
        newest = onnx.defs.C.schema_version_map().get(node.domain, (1, 1))[1]
        opsets = {
            "": onnx.defs.onnx_opset_version(),
            node.domain: kwargs.pop("opset_version", newest),
        }
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*x) for x in opsets.items()]
        )
        return cls.run_model(model, inputs, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
