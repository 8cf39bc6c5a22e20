"""InferenceSession, its options and its descriptions."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenon import _arrays, _native
from tenon._errors import InvalidArgument

# onnxruntime's spelling of the providers that it has too.
_ORT_PROVIDER_NAMES = {
    name.lower(): f"{name}ExecutionProvider"
    for name in ("CPU", "CUDA", "MIGraphX", "OpenVINO", "ROCM", "Tensorrt")
} | {"onednn": "DnnlExecutionProvider"}


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL runs each node as written. Any other level applies every optimisation."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """With ORT_PARALLEL, independent branches of a model run at the same time."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Read once, when a session is made."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    # The threads that compute, the caller's included. 0 shares the process's default pool.
    intra_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0  # For ORT_PARALLEL. 0 is one for each core.
    # Unless it is empty, the simplified model is written there, as ONNX.
    optimized_model_filepath: str | os.PathLike[str] = ""
    _config: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        for text in (key, value):
            if not isinstance(text, str) or "\0" in text:
                raise InvalidArgument(f"config entry: expected text, found {text!r}")
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise InvalidArgument(f'no config entry "{key}" is set')
        return self._config[key]


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str  # Such as "tensor(float)" or "seq(tensor(int64))".
    shape: list[int | str | None]  # Each a size, a symbol, or None if it is unknown.


@dataclass(frozen=True)
class Step:
    """One unit of a session's work."""

    name: str  # What it computes, such as "Conv+Relu".
    provider: str  # Such as "cpu". Empty for the core's own: shape arithmetic and copies.
    nodes: list[str]  # The names of the nodes that it stands for.


def _type_name(plain: _native.PlainType | None) -> str:
    if plain is None:
        return "undefined"
    kind, number, _, item = plain
    element = _arrays.ELEMENT_TYPES[number].onnx_name if number else "undefined"
    if kind == "tensor":
        return f"tensor({element})"
    if kind == "map":
        return f"map({element},{_type_name(item)})"
    return f"{kind}({_type_name(item)})"


def _describe(name: str, plain: _native.PlainType) -> NodeArg:
    kind, _, shape, item = plain
    return NodeArg(name, _type_name(plain), item[2] if kind == "optional" and item else shape)


def _provider_requests(
    providers: Sequence[str | tuple[str, Mapping[str, object]]],
    provider_options: Sequence[Mapping[str, object]] | None,
) -> list[tuple[str, dict[str, str]]]:
    if isinstance(providers, str):
        raise InvalidArgument(f"providers: expected a list of names, found {providers!r}")
    if provider_options is None:
        provider_options = [{}] * len(providers)
    if len(provider_options) != len(providers):
        raise InvalidArgument(
            f"provider_options: expected an entry for each of {len(providers)} providers, "
            f"found {len(provider_options)}"
        )
    requests = []
    for provider, options in zip(providers, provider_options, strict=True):
        name, paired = (provider, {}) if isinstance(provider, str) else provider
        requests.append((name, {key: str(value) for key, value in {**paired, **options}.items()}))
    return requests


class InferenceSession:
    """A model, compiled and ready to run. Any number of threads may use it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, object]]] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Providers are in order of preference, and "cpu" follows them if it is absent."""
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            source, is_path = bytes(path_or_bytes), False
        else:
            source, is_path = os.fsencode(path_or_bytes), True
        options = sess_options or SessionOptions()
        optimized_path = os.fsencode(options.optimized_model_filepath)
        if (is_path and b"\0" in source) or b"\0" in optimized_path:
            raise InvalidArgument("expected a path, found text with a NUL character")
        self._session = _native.open_session(
            source,
            is_path,
            int(options.graph_optimization_level),
            options.intra_op_num_threads,
            int(options.execution_mode),
            options.inter_op_num_threads,
            optimized_path,
            options._config,
            _provider_requests(providers or [], provider_options),
        )
        self._input_types = dict(self._session.inputs())

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, object]
    ) -> list[Any]:
        """Returns the named outputs; with no names, all of the model's, in its order.

        A tensor is an array, a sequence is a list, a map is a dict, and an empty optional is None.
        """
        if isinstance(output_names, str):
            raise InvalidArgument(f"output_names: expected a list of names, found {output_names!r}")
        for name in (*(output_names or ()), *input_feed):
            # The C API would read a name only as far as a NUL.
            if not isinstance(name, str) or "\0" in name:
                raise InvalidArgument(f"expected a name, found {name!r}")
        feed: dict[str, _native.PlainInput] = {}
        for name, value in input_feed.items():
            try:
                if value is not None:
                    feed[name] = _arrays.to_plain(value, self._input_types.get(name))
            except InvalidArgument as error:
                raise InvalidArgument(f'input "{name}": {error}') from None
        return [_arrays.from_plain(value) for value in self._session.run(output_names or (), feed)]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [_describe(*argument) for argument in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(*argument) for argument in self._session.outputs()]

    def get_providers(self) -> list[str]:
        """In order of preference, spelled as in onnxruntime where it has the provider."""
        return [_ORT_PROVIDER_NAMES.get(name, name) for name in self._session.providers()]

    def steps(self) -> list[Step]:
        """What a run does, in order, after optimisation."""
        return [Step(*step) for step in self._session.steps()]
