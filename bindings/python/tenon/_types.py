"""ONNX's element types and kinds of value, and their counterparts in NumPy."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenon._errors import InvalidArgument

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tenon._native import DeclaredType

# Of the C API's ONNXType. A value of kind OPTIONAL is an empty one.
TENSOR, SEQUENCE, MAP, SPARSE_TENSOR, OPTIONAL = 1, 2, 3, 5, 6
STRING = 8
_FIRST_FROM_ML_DTYPES = 16


class ElementType(NamedTuple):
    onnx_name: str
    numpy_name: str  # In NumPy itself, or else in ml_dtypes.
    # Nonzero for types that ONNX packs into bytes, and NumPy holds one to a byte.
    packed_bits: int = 0


# By ONNX's number.
ELEMENT_TYPES = {
    1: ElementType("float", "float32"),
    2: ElementType("uint8", "uint8"),
    3: ElementType("int8", "int8"),
    4: ElementType("uint16", "uint16"),
    5: ElementType("int16", "int16"),
    6: ElementType("int32", "int32"),
    7: ElementType("int64", "int64"),
    8: ElementType("string", "object"),
    9: ElementType("bool", "bool"),
    10: ElementType("float16", "float16"),
    11: ElementType("double", "float64"),
    12: ElementType("uint32", "uint32"),
    13: ElementType("uint64", "uint64"),
    14: ElementType("complex64", "complex64"),
    15: ElementType("complex128", "complex128"),
    16: ElementType("bfloat16", "bfloat16"),
    17: ElementType("float8e4m3fn", "float8_e4m3fn"),
    18: ElementType("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ElementType("float8e5m2", "float8_e5m2"),
    20: ElementType("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ElementType("uint4", "uint4", 4),
    22: ElementType("int4", "int4", 4),
    23: ElementType("float4e2m1", "float4_e2m1fn", 4),
    24: ElementType("float8e8m0", "float8_e8m0fnu"),
    25: ElementType("uint2", "uint2", 2),
    26: ElementType("int2", "int2", 2),
}


@functools.cache
def _number_of_dtype(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSUT":
        return STRING
    for number, element_type in ELEMENT_TYPES.items():
        if element_type.numpy_name == dtype.name:
            return number
    raise InvalidArgument(f"expected an element type that ONNX has, found {dtype}")


def number_of(element_type: int | DTypeLike) -> int:
    """ONNX's number, from itself or from anything that NumPy takes for a dtype."""
    if isinstance(element_type, int):
        if element_type not in ELEMENT_TYPES:
            raise InvalidArgument(f"expected one of ONNX's element types, found {element_type}")
        return int(element_type)
    try:
        if element_type is not None:
            return _number_of_dtype(np.dtype(element_type))
    except TypeError:
        pass
    raise InvalidArgument(f"expected a dtype or ONNX's number for one, found {element_type!r}")


@functools.cache
def dtype_of(number: int) -> np.dtype[Any]:
    module = importlib.import_module("ml_dtypes") if number >= _FIRST_FROM_ML_DTYPES else None
    name = ELEMENT_TYPES[number].numpy_name
    return np.dtype(getattr(module, name) if module else name)


def type_name(declared: DeclaredType | None) -> str:
    """As onnxruntime writes it, such as "seq(tensor(float))"."""
    if declared is None:
        return "undefined"
    kind, number, _, item = declared
    element = ELEMENT_TYPES[number].onnx_name if number else "undefined"
    if kind == MAP:
        return f"map({element},{type_name(item)})"
    if kind in (SEQUENCE, OPTIONAL):
        return f"{'seq' if kind == SEQUENCE else 'optional'}({type_name(item)})"
    return f"{'sparse_tensor' if kind == SPARSE_TENSOR else 'tensor'}({element})"
