"""The options of a session."""

from __future__ import annotations

import copy
import enum
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._requests import Request, as_texts
from tenon._types import number_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from tenon._reports import OrtEpDevice
    from tenon._values import OrtValue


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


class ExecutionOrder(enum.IntEnum):
    """Tenon has one order, whichever is chosen."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def checked_entry(key: str, value: str) -> dict[str, str]:
    for text in (key, value):
        if not isinstance(text, str) or "\0" in text:
            raise InvalidArgument(f"config entry: expected text, found {text!r}")
    return {key: value}


def entry_in(config: Mapping[str, str], key: str) -> str:
    if key not in config:
        raise InvalidArgument(f'no config entry "{key}" is set')
    return config[key]


def _paired(what: str, *lists: Sequence[Any]) -> zip[tuple[Any, ...]]:
    if len({len(one) for one in lists}) > 1:
        raise InvalidArgument(f"expected as many {what}, found {[len(one) for one in lists]}")
    return zip(*lists, strict=True)


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """Read once, when a session is made."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    # The threads that compute, the caller's included. 0 shares the process's default pool.
    intra_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0  # For ORT_PARALLEL. 0 is one for each core.
    use_per_session_threads: bool = True  # False needs set_global_thread_pool_sizes.
    # Unless it is empty, the simplified model is written there, as ONNX.
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str | os.PathLike[str] = "onnxruntime_profile_"
    enable_cpu_mem_arena: bool = True  # False gives the arena back after each run.
    enable_mem_pattern: bool = True  # False remembers no plan but the last.
    use_deterministic_compute: bool = False
    logid: str = ""
    log_severity_level: int = -1  # -1 is that of set_default_logger_severity.
    # These three have no effect.
    log_verbosity_level: int = 0
    enable_mem_reuse: bool = True
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT

    # Pickles hold these by name.
    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _providers: list[Request] = field(default_factory=list, init=False, repr=False)
    _sizes: dict[tuple[str, bool], int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, tuple[OrtValue, bool]] = field(
        default_factory=dict, init=False, repr=False
    )
    _files: dict[str, NDArray[np.uint8]] = field(default_factory=dict, init=False, repr=False)
    _libraries: list[str] = field(default_factory=list, init=False, repr=False)
    _operators: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Sets an entry, such as "session.intra_op.allow_spinning"."""
        self._config |= checked_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        """Raises unless it is set."""
        return entry_in(self._config, key)

    def add_provider(self, provider_name: str, provider_options: Mapping[str, object]) -> None:
        """For a session that is given no `providers`. The first that is added is preferred."""
        self._providers.append((provider_name, as_texts(provider_options)))

    def add_provider_for_devices(
        self, ep_devices: Sequence[OrtEpDevice], provider_options: Mapping[str, object]
    ) -> None:
        """The same, for some of `get_ep_devices`."""
        for device in ep_devices:
            self.add_provider(device.ep_name, {**device.ep_options, **provider_options})

    def has_providers(self) -> bool:
        """Whether one has been added."""
        return bool(self._providers)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' dimensions that have this symbol."""
        self._sizes[name, False] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes those that have this denotation, such as "DATA_BATCH"."""
        self._sizes[denotation, True] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Stands for a weight of the model. Sessions share it, so it must not change."""
        self._add_initializer(name, value, is_external=False)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """These stand for weights that the model has as external data."""
        for name, value in _paired("names as values", names, values):
            self._add_initializer(name, value, is_external=True)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """These stand for files of external data, under the names that the model has for them."""
        for name, buffer, length in _paired("names, buffers and lengths", names, buffers, lengths):
            content = np.frombuffer(buffer, np.uint8)
            if not 0 <= length <= content.size:
                raise InvalidArgument(
                    f'file "{name}": expected {length} bytes, found {content.size}'
                )
            self._files[os.fspath(name)] = content[:length]

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Opens a library that was built for onnxruntime, or an operator library of Tenon's."""
        path = os.path.abspath(path) if os.path.exists(path) else os.fspath(path)
        _native.Options().register_library(os.fsencode(path))
        self._libraries.append(path)

    def register_operator(
        self,
        function: Callable[..., object],
        domain: str,
        op_type: str | None = None,
        *,
        output_types: Sequence[DTypeLike | None] | None = None,
        since_version: int = 1,
    ) -> None:
        """Makes a Python function the operator `op_type`, by default of the function's own name.

        It gets a node's inputs as arrays, with None for one that is left out, and its attributes as
        keywords. It returns an array, or a tuple of them. An output has the first input's element
        type, unless `output_types` has another in its place.
        """
        from tenon._operators import Operator

        numbers = [0 if one is None else number_of(one) for one in output_types or ()]
        name = op_type or getattr(function, "__name__", "")
        self._operators.append(vars(Operator(function, domain, name, numbers, since_version)))

    def _add_initializer(self, name: str, value: OrtValue, *, is_external: bool) -> None:
        from tenon._values import OrtValue

        if not isinstance(value, OrtValue):
            raise InvalidArgument(
                f'initialiser "{name}": expected an OrtValue, found {type(value).__name__}'
            )
        if name in self._initializers:
            raise InvalidArgument(f'initialiser "{name}" has already been added')
        self._initializers[name] = value, is_external

    def _to_native(self) -> tuple[_native.Options, tuple[object, ...]]:
        """Without the providers. The second result is what a session borrows from."""
        options = _native.Options()
        options.read_attributes(self)
        for key, value in self._config.items():
            options.add_config_entry(key, value)
        for (name, is_denotation), size in self._sizes.items():
            options.fix_dimension(name, size, is_denotation)
        for name, (tensor, is_external) in self._initializers.items():
            options.add_initializer(name, tensor._value, is_external)
        for name, content in self._files.items():
            options.add_file(name, _native.borrow(content, number_of(np.uint8), content.shape))
        for path in self._libraries:
            options.register_library(os.fsencode(path))
        operators = []
        for declared in self._operators:
            from tenon._operators import Operator

            operators.append(_native.Operator(Operator(**declared)))
            operators[-1].add_to(options)
        return options, (*operators, *self._initializers.values(), *self._files.values())

    def __getstate__(self) -> dict[str, Any]:
        values = ((one.name, getattr(self, one.name)) for one in fields(self))
        return {name: copy.copy(v) if isinstance(v, dict | list) else v for name, v in values}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        for name, value in (SessionOptions().__getstate__() | dict(state)).items():
            setattr(self, name, value)
