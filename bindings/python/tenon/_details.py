"""What else a session tells. A first run does not need it, so it is imported late."""

from dataclasses import dataclass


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
