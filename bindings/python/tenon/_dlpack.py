"""Tensors to and from other libraries, by DLPack."""

from __future__ import annotations

from typing import Any

from tenon import _arrays, _native
from tenon._errors import InvalidArgument
from tenon._types import ELEMENT_TYPES, dtype_of

# By ONNX's number: DLPack's code and bits.
_TYPES = {
    3: (0, 8),
    5: (0, 16),
    6: (0, 32),
    7: (0, 64),
    2: (1, 8),
    4: (1, 16),
    12: (1, 32),
    13: (1, 64),
    10: (2, 16),
    1: (2, 32),
    11: (2, 64),
    16: (4, 16),
    14: (5, 64),
    15: (5, 128),
    9: (6, 8),
    17: (10, 8),
    18: (11, 8),
    19: (12, 8),
    20: (13, 8),
    24: (14, 8),
}
_NUMBERS = {(*code_and_bits, 1): number for number, code_and_bits in _TYPES.items()}
_HOST, _PINNED = 1, (3, 11)
_DEVICES = {"cuda": 2, "hip": 10}


def device_of(tensor: _native.Value) -> tuple[int, int]:
    memory = tensor.memory()
    if memory.is_host():
        return _HOST, 0
    if (name := memory.name().lower()) not in _DEVICES:
        raise BufferError(f"DLPack has no name for the memory {name}: use numpy()")
    return _DEVICES[name], memory.index()


def export(tensor: _native.Value) -> Any:
    """An object with __dlpack__, over the tensor's memory."""
    number, _ = tensor.type_and_shape()
    if number not in _TYPES:
        raise BufferError(f"DLPack cannot carry {ELEMENT_TYPES[number].onnx_name}: use numpy()")
    return tensor.export_dlpack(_TYPES[number], device_of(tensor))


def _capsule_of(source: Any) -> object:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        try:
            return source.__dlpack__(max_version=(1, 1))
        except TypeError:  # It is older than the keyword.
            return source.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise InvalidArgument(f"cannot take this {type(source).__name__}: {error}") from error


def _is_contiguous(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def to_tensor(source: object) -> _native.Value:
    """It shares the source's memory, unless that is the host's and not contiguous."""
    imported = _native.import_dlpack(_capsule_of(source))
    owner, address, code, shape, strides, (device, index), is_writable = imported
    if code not in _NUMBERS:
        raise InvalidArgument(
            f"expected a type that ONNX has, found DLPack's (code, bits, lanes) {code}"
        )
    number = _NUMBERS[code]
    if device == _HOST or device in _PINNED:
        dtype = dtype_of(number)
        strides = [stride * dtype.itemsize for stride in strides]
        return _arrays.to_tensor(
            _native.array_at(address, dtype, shape, strides, is_writable, owner)
        )
    names = [name for name, known in _DEVICES.items() if known == device]
    if not names:
        raise InvalidArgument(
            f"expected CPU, CUDA or ROCm memory, found DLPack's device type {device}"
        )
    if not _is_contiguous(shape, strides):
        raise InvalidArgument(f"on a device, expected a contiguous tensor, found strides {strides}")
    memory = _native.Memory(names[0], index)
    return _native.tensor_at(address, number, shape, memory, is_writable, owner)
