"""Sparse tensors."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _arrays, _native
from tenon._errors import InvalidArgument
from tenon._types import SPARSE_TENSOR, number_of, type_name

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from tenon._memory import OrtDevice

# Of the C API's OrtSparseIndicesFormat.
_COO, _CSR_INNER, _CSR_OUTER, _BLOCKS = range(4)


class OrtSparseFormat(enum.IntEnum):
    """How a sparse tensor places its values."""

    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4


class IndexView:
    """The indices of COO or of blocks."""

    def __init__(self, indices: _native.Value) -> None:
        self._indices = indices

    def indices(self) -> NDArray[Any]:
        """Read-only."""
        return _arrays.to_array(self._indices)


class CsrView:
    """The indices of compressed rows."""

    def __init__(self, sparse: _native.Value) -> None:
        self._inner, self._outer = map(sparse.sparse_indices, (_CSR_INNER, _CSR_OUTER))

    def inner(self) -> NDArray[np.int64]:
        """Each value's column."""
        return _arrays.to_array(self._inner)

    def outer(self) -> NDArray[np.int64]:
        """Where each row starts among the values, and where the last one ends."""
        return _arrays.to_array(self._outer)


class SparseTensor:
    """An input or output in host memory. The class methods make one, from copies of arrays."""

    def __init__(self, value: _native.Value) -> None:
        if not isinstance(value, _native.Value) or value.kind() != SPARSE_TENSOR:
            raise InvalidArgument("expected a sparse tensor")
        self._value = value

    @classmethod
    def _make(
        cls,
        form: OrtSparseFormat,
        shape: Iterable[int],
        values: ArrayLike,
        indices: list[ArrayLike],
        device: OrtDevice | None,
    ) -> SparseTensor:
        if device is not None and device.device_type() != 0:
            raise InvalidArgument("a sparse tensor must be on the CPU; a run copies it from there")
        number = number_of(
            np.int32 if form == OrtSparseFormat.ORT_SPARSE_BLOCK_SPARSE else np.int64
        )
        parts = [_arrays.to_tensor(_arrays.from_python(part, number)) for part in indices]
        tensor = _arrays.to_tensor(_arrays.as_array(values))
        return cls(_native.make_sparse(int(form), [int(size) for size in shape], tensor, parts))

    @classmethod
    def sparse_coo_from_numpy(
        cls,
        dense_shape: Iterable[int],
        values: ArrayLike,
        coo_indices: ArrayLike,
        ort_device: OrtDevice | None = None,
    ) -> SparseTensor:
        """The indices are flat ones, or for a matrix a row and a column for each value."""
        return cls._make(
            OrtSparseFormat.ORT_SPARSE_COO, dense_shape, values, [coo_indices], ort_device
        )

    @classmethod
    def sparse_csr_from_numpy(
        cls,
        dense_shape: Iterable[int],
        values: ArrayLike,
        inner_indices: ArrayLike,
        outer_indices: ArrayLike,
        ort_device: OrtDevice | None = None,
    ) -> SparseTensor:
        """A matrix, from what SciPy calls its data, indices and indptr."""
        indices = [inner_indices, outer_indices]
        return cls._make(OrtSparseFormat.ORT_SPARSE_CSRC, dense_shape, values, indices, ort_device)

    @classmethod
    def blocksparse_from_numpy(
        cls,
        dense_shape: Iterable[int],
        values: ArrayLike,
        indices: ArrayLike,
        ort_device: OrtDevice | None = None,
    ) -> SparseTensor:
        """The values are [rows of a block, its columns, blocks], and the indices [2, blocks]."""
        form = OrtSparseFormat.ORT_SPARSE_BLOCK_SPARSE
        return cls._make(form, dense_shape, values, [indices], ort_device)

    def values(self) -> NDArray[Any]:
        """Those that are stored. Read-only."""
        return _arrays.to_array(self._value.sparse_values())

    def as_coo_view(self) -> IndexView:
        """Raises unless that is its format."""
        return IndexView(self._value.sparse_indices(_COO))

    def as_csrc_view(self) -> CsrView:
        """Raises unless that is its format."""
        return CsrView(self._value)

    def as_blocksparse_view(self) -> IndexView:
        """Raises unless that is its format."""
        return IndexView(self._value.sparse_indices(_BLOCKS))

    def format(self) -> OrtSparseFormat:
        """An output's is COO, with flat indices."""
        return OrtSparseFormat(self._value.sparse_format())

    def dense_shape(self) -> list[int]:
        """The shape of the tensor that it stands for."""
        return self._value.type_and_shape()[1]

    def data_type(self) -> str:
        """Such as "sparse_tensor(float)"."""
        return type_name(self._value.type())

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"
