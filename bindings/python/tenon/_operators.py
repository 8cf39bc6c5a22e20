"""An operator that is a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon import _arrays, _native
from tenon._errors import InvalidArgument
from tenon._types import STRING, dtype_of


def _as_output(result: object, number: int) -> _native.Value:
    """NumPy widens floats unasked, so those are rounded to the type. Integers must fit it."""
    if result is None:
        raise InvalidArgument("expected an array, found None")
    array = _arrays.as_array(result)
    if number != STRING and array.dtype != dtype_of(number):
        array = _arrays.from_python(array, number)
    return _arrays.to_tensor(array if number != STRING else array.astype(np.dtype(object)))


@dataclass(frozen=True)
class Operator:
    """The native module reads the fields, and calls the methods."""

    function: Callable[..., object]
    domain: str
    op_type: str
    output_types: Sequence[int]  # ONNX's numbers. 0 is that of the first input.
    since_version: int

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InvalidArgument(f"expected a function, found {self.function!r}")
        if not self.op_type or self.op_type == "<lambda>":
            raise InvalidArgument(f"{self.function!r} has no name: give an op_type")

    def check_node(self, input_count: int, attributes: dict[str, Any]) -> None:
        """When a session is made: whether the function takes what the node has."""
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):  # A built-in function need not have one.
            return
        try:
            signature.bind(*[None] * input_count, **attributes)
        except TypeError as error:
            raise InvalidArgument(
                f"the function takes {signature}, and the node has {input_count} inputs and the "
                f"attributes {sorted(attributes)}: {error}"
            ) from None

    def compute(
        self, inputs: list[Any], attributes: dict[str, Any], types: list[int]
    ) -> list[_native.Value | None]:
        """`types` has an entry for each of the node's outputs, which is 0 for one left out."""
        returned = self.function(*inputs, **attributes)
        results = returned if isinstance(returned, tuple) else (returned,)
        if len(results) < len(types):
            raise InvalidArgument(f"expected a tuple of {len(types)} outputs, found {len(results)}")
        outputs = []
        for index, (result, number) in enumerate(zip(results, types, strict=False)):
            try:
                outputs.append(_as_output(result, number) if number else None)
            except InvalidArgument as error:
                raise InvalidArgument(f"output {index}: {error}") from None
        return outputs
