"""What a session tells of its model."""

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


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Step:
    """One unit of a session's work."""

    name: str  # What it computes, such as "Conv+Relu".
    provider: str  # Such as "cpu". Empty for the core's own: shape arithmetic and copies.
    nodes: list[str]  # The names of the nodes that it stands for.


def describe(name: str, declared: DeclaredType) -> NodeArg:
    kind, _, shape, item = declared
    return NodeArg(name, type_name(declared), list(item[2] if kind == OPTIONAL and item else shape))
