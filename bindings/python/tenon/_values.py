"""OrtValue: a value that stays where it is between runs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _arrays, _dlpack, _native
from tenon._errors import InvalidArgument
from tenon._memory import OrtMemoryInfo, memory_of, name_of
from tenon._sparse import SparseTensor
from tenon._types import (
    ELEMENT_TYPES,
    OPTIONAL,
    SEQUENCE,
    SPARSE_TENSOR,
    STRING,
    TENSOR,
    dtype_of,
    number_of,
    type_name,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


class OrtValue:
    """A tensor in any memory, a sparse tensor, a sequence or a map. The class methods make one.

    It keeps alive whatever its memory belongs to.
    """

    __module__ = "tenon"  # For pickles.

    def __init__(self, value: _native.Value) -> None:
        if not isinstance(value, _native.Value):
            raise InvalidArgument("make an OrtValue with OrtValue.ortvalue_from_numpy or the like")
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: ArrayLike,
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """On the CPU it shares a contiguous array's memory. A device gets a copy."""
        tensor = _arrays.to_tensor(_arrays.as_array(numpy_obj))
        memory = memory_of(device_type, device_id)
        return cls(tensor if memory.is_host() else _arrays.copy_to(memory, tensor))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        """Takes the array's bits for elements of another type of that width, such as bfloat16."""
        number = number_of(onnx_element_type)
        if STRING in (number, number_of(data.dtype)) or dtype_of(number).itemsize != data.itemsize:
            name = ELEMENT_TYPES[number].onnx_name
            raise InvalidArgument(f"expected numbers as wide as {name}, found {data.dtype}")
        return cls(_native.borrow(_arrays.usable_in_place(data), number, data.shape))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """A tensor with any content. `element_type` is a dtype, or ONNX's number for one."""
        memory = memory_info._memory() if memory_info else memory_of(device_type, device_id)
        return cls(
            _native.allocate(
                number_of(element_type), [operator.index(size) for size in shape], memory
            )
        )

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> OrtValue:
        """Shares the sparse tensor."""
        return cls(sparse_tensor._value)

    @classmethod
    def from_dlpack(cls, data: object, /) -> OrtValue:
        """Shares the memory of a DLPack capsule, or of a tensor of PyTorch, JAX, CuPy and so on."""
        return cls(_dlpack.to_tensor(data))

    def as_sparse_tensor(self) -> SparseTensor:
        """Raises unless it is one."""
        return SparseTensor(self._value)

    def numpy(self) -> Any:
        """As `run` gives it. An array shares the memory of a tensor of numbers on the CPU."""
        if self.is_sparse_tensor():
            return self.as_sparse_tensor()
        return _arrays.to_array(self._value) if self.is_tensor() else self._value.container()

    def update_inplace(self, data: OrtValue | ArrayLike) -> None:
        """Copies a tensor of its own type and shape into it, wherever the two lie."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        self._value.copy_from(source._value)

    def data_ptr(self) -> int:
        """The address of its first element, in its own memory."""
        return self._value.address()

    def device_name(self) -> str:
        """Such as "cpu" or "cuda"."""
        return name_of(self._value.memory()) if self.is_tensor() else "cpu"

    def shape(self) -> list[int]:
        """Of a tensor, or the dense shape of a sparse one."""
        return self._value.type_and_shape()[1]

    def element_type(self) -> int:
        """ONNX's number for a tensor's elements."""
        return self._value.type_and_shape()[0]

    def data_type(self) -> str:
        """Such as "tensor(float)" or "seq(tensor(int64))"."""
        return type_name(self._value.type())

    def tensor_size_in_bytes(self) -> int:
        """Of a tensor of numbers."""
        return self._value.byte_size()

    def has_value(self) -> bool:
        """False for an empty optional."""
        return self._value.kind() != OPTIONAL

    def is_tensor(self) -> bool:
        """Whether it is a dense tensor."""
        return self._value.kind() == TENSOR

    def is_sparse_tensor(self) -> bool:
        """Whether `as_sparse_tensor` works."""
        return self._value.kind() == SPARSE_TENSOR

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence of anything but maps."""
        return self._value.kind() == SEQUENCE and not self.data_type().startswith("seq(map")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, copy: bool | None = None, **options: object) -> Any:
        tensor = _arrays.copy_to(self._value.memory(), self._value) if copy else self._value
        return _dlpack.export(tensor).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._value)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_tensor():
            raise TypeError(f"cannot pickle an OrtValue of {self.data_type()}: use its numpy()")
        place = self.device_name(), self._value.memory().index()
        return OrtValue.ortvalue_from_numpy, (self.numpy(), *place)

    def __repr__(self) -> str:
        shape = self.shape() if self.is_tensor() or self.is_sparse_tensor() else ""
        return f"<OrtValue {self.data_type()}{shape} on {self.device_name()}>"


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Copies each tensor into its counterpart, wherever they lie. It is complete on return."""
    if len(src) != len(dst) or stream is not None:
        raise InvalidArgument("expected as many destinations as sources, and no stream")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
