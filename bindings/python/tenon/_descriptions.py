"""A model's inputs and outputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenon._types import OPTIONAL, type_name

if TYPE_CHECKING:
    from tenon._native import DeclaredType


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str  # Such as "tensor(float)" or "seq(tensor(int64))".
    shape: list[int | str | None]  # Each a size, a symbol, or None if it is unknown.


def describe(name: str, declared: DeclaredType) -> NodeArg:
    kind, _, shape, item = declared
    return NodeArg(name, type_name(declared), list(item[2] if kind == OPTIONAL and item else shape))
