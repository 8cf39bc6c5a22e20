"""Converts between NumPy arrays and the native module's tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._types import ELEMENT_TYPES, STRING, dtype_of, number_of

HOST = _native.Memory("Cpu", 0)


def _pack(array: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    per_byte = 8 // bits
    elements = array.reshape(-1).view(np.uint8) & np.uint8(2**bits - 1)
    packed = np.zeros(-(-array.size // per_byte), np.uint8)
    for place in range(per_byte):
        part = elements[place::per_byte]
        packed[: part.size] |= part << np.uint8(place * bits)
    return packed


def _unpack(packed: NDArray[np.uint8], count: int, bits: int) -> NDArray[np.uint8]:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    elements = (packed[:, None] >> shifts) & np.uint8(2**bits - 1)
    return np.asarray(elements.reshape(-1)[:count], np.uint8)


def _encode(element: object) -> bytes:
    if isinstance(element, str):
        return element.encode(errors="surrogateescape")  # So that any bytes pass through.
    if isinstance(element, bytes):
        return bytes(element)
    raise InvalidArgument(f"expected str or bytes elements, found {type(element).__name__}")


def as_array(value: object, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"expected an array: {error}") from None


def from_python(value: object, number: int, what: str = "elements") -> NDArray[Any]:
    """Python's numbers have no width, so they take the given type. No integer may change by it."""
    if number == STRING:
        return as_array(value, np.dtype(object))
    dtype = dtype_of(number)
    given = as_array(value)
    holds_integers = dtype.kind == "b" or "int" in dtype.name
    if holds_integers and given.dtype.kind in "fO":
        # NumPy makes floats or objects of integers that do not all fit one of its types.
        given = as_array(value, np.dtype(object))
    elif given.dtype == object and all(isinstance(one, int | float) for one in given.flat):
        pass  # Integers of over 64 bits.
    elif given.dtype.kind in "SUTOmM" or (given.dtype.kind == "c" and dtype.kind != "c"):
        found = type(given.item(0)).__name__ if given.size else given.dtype
        raise InvalidArgument(f"expected {dtype} {what}, found {found}")
    try:
        converted = given.astype(dtype)
    except OverflowError:
        raise InvalidArgument(f"expected {dtype} {what}, found one out of range") from None
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"expected {dtype} {what}: {error}") from None
    if holds_integers and (changed := np.asarray(converted != given)).any():
        found = given[changed].item(0)
        found = "one out of range" if isinstance(found, int) else repr(found)
        raise InvalidArgument(f"expected {dtype} {what}, found {found}")
    return converted


def usable_in_place(array: NDArray[Any]) -> NDArray[Any]:
    """Itself if it is contiguous, aligned and in the machine's byte order, or else such a copy."""
    if array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def to_tensor(array: NDArray[Any]) -> _native.Value:
    """It shares the array's memory where it can."""
    number = number_of(array.dtype)
    if number == STRING:
        return _native.make_strings(array.shape, [_encode(element) for element in array.flat])
    memory = usable_in_place(array)
    if bits := ELEMENT_TYPES[number].packed_bits:
        memory = _pack(memory, bits)
    return _native.borrow(memory, number, array.shape)


def copy_to(memory: _native.Memory, tensor: _native.Value) -> _native.Value:
    copy = _native.allocate(*tensor.type_and_shape(), memory)
    copy.copy_from(tensor)
    return copy


def to_array(tensor: _native.Value) -> NDArray[Any]:
    """It shares the tensor's memory, unless that is a device's or holds strings or packed bits."""
    number, shape = tensor.type_and_shape()
    if number == STRING:
        return np.array(tensor.strings(), object).reshape(shape)
    if not tensor.memory().is_host():
        tensor = copy_to(HOST, tensor)
    address, dtype = tensor.address(), dtype_of(number)
    if bits := ELEMENT_TYPES[number].packed_bits:
        packed = _native.array_at(address, np.uint8, [tensor.byte_size()], [], False, tensor)
        return _unpack(packed, math.prod(shape), bits).view(dtype).reshape(shape)
    return _native.array_at(address, dtype, shape, [], tensor.is_writable, tensor)
