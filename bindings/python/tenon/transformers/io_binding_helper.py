"""Converts between a session's types, such as "tensor(float)", and other libraries'."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon._errors import InvalidArgument
from tenon._types import ELEMENT_TYPES, dtype_of, number_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tenon import InferenceSession, NodeArg

__all__ = ["TypeHelper"]

_NUMBERS = {f"tensor({element.onnx_name})": number for number, element in ELEMENT_TYPES.items()}


def _type_of(arguments: Sequence[NodeArg], name: str) -> str:
    for argument in arguments:
        if argument.name == name:
            return argument.type
    raise InvalidArgument(f'expected one of {[one.name for one in arguments]}, found "{name}"')


def _in_torch(number: int) -> Any:
    """PyTorch has NumPy's names for its types."""
    name = ELEMENT_TYPES[number].numpy_name
    if (found := getattr(importlib.import_module("torch"), name, None)) is None:
        raise InvalidArgument(f"PyTorch has no type for {ELEMENT_TYPES[number].onnx_name}")
    return found


def _by_name(session: InferenceSession, convert: Callable[[str], Any]) -> dict[str, Any]:
    return {one.name: convert(one.type) for one in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    """Only the functions that name PyTorch import it."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        """Such as "tensor(float)"."""
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        """Such as "tensor(float)"."""
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        """The number in TensorProto.DataType."""
        if ort_type not in _NUMBERS:
            raise InvalidArgument(f'expected a type such as "tensor(float)", found {ort_type!r}')
        return _NUMBERS[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        """A scalar type, such as numpy.float32 or Python's bool."""
        scalar = dtype_of(TypeHelper.ort_type_to_onnx_type(ort_type)).type
        return bool if scalar is np.bool_ else scalar

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        """A torch.dtype."""
        return _in_torch(TypeHelper.ort_type_to_onnx_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        """A torch.dtype."""
        return _in_torch(number_of(numpy_type))

    @staticmethod
    def torch_type_to_numpy_type(torch_type: object) -> Any:
        """A scalar type."""
        for element in ELEMENT_TYPES.values():
            if str(torch_type) == f"torch.{element.numpy_name}":
                return TypeHelper.ort_type_to_numpy_type(f"tensor({element.onnx_name})")
        raise InvalidArgument(f"expected a torch.dtype that ONNX has, found {torch_type!r}")

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        """For each input and output."""
        return _by_name(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        """For each input and output."""
        return _by_name(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        """For each input and output."""
        return _by_name(ort_session, TypeHelper.ort_type_to_torch_type)
