"""The inputs and outputs of a run that the native module does not convert itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _arrays, _native
from tenon._errors import InvalidArgument
from tenon._sparse import SparseTensor
from tenon._types import MAP, OPTIONAL, SEQUENCE, SPARSE_TENSOR, STRING, TENSOR, dtype_of
from tenon._values import OrtValue

if TYPE_CHECKING:
    from tenon._native import DeclaredType

_UNTYPED = (list, tuple, range, bool, int, float, complex, str, bytes)


def _column(elements: list[object], number: int, what: str) -> _native.Value:
    return _arrays.to_tensor(_arrays.from_python(elements, number, what))


def _convert(value: Any, declared: DeclaredType | None) -> _native.Value:
    kind, number, _, item = declared or (TENSOR, 0, [], None)
    if isinstance(value, OrtValue | SparseTensor):
        return value._value
    if kind == OPTIONAL:
        return _convert(value, item)
    if kind == SEQUENCE and isinstance(value, list | tuple):
        return _native.make_container(SEQUENCE, [_convert(member, item) for member in value])
    if kind == MAP and item:
        if not isinstance(value, Mapping):
            raise InvalidArgument(f"expected a dict, found {type(value).__name__}")
        keys, values = (
            _column([*value], number, "keys"),
            _column([*value.values()], item[1], "values"),
        )
        return _native.make_container(MAP, [keys, values])
    is_declared = number != 0 and kind in (TENSOR, SPARSE_TENSOR)
    if isinstance(value, _UNTYPED) and not isinstance(value, np.generic) and is_declared:
        return _arrays.to_tensor(_arrays.from_python(value, number))
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return OrtValue.from_dlpack(value)._value
    array = _arrays.as_array(value)
    if array.dtype == object and is_declared and number != STRING:
        found = "an array of objects" if array is value else type(value).__name__
        raise InvalidArgument(f"expected an array of {dtype_of(number)}, found {found}")
    return _arrays.to_tensor(array)


def to_value(name: str, value: object, declared: DeclaredType | None) -> _native.Value:
    """The declared type tells a sequence from nested lists, and types Python's numbers."""
    try:
        return _convert(value, declared)
    except InvalidArgument as error:
        raise InvalidArgument(f'input "{name}": {error}') from None


def from_value(value: _native.Value) -> object:
    """For the native module: a sparse tensor, or one of a type that NumPy has not built in."""
    return SparseTensor(value) if value.kind() == SPARSE_TENSOR else _arrays.to_array(value)
