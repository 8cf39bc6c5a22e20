"""InferenceSession."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tenon import _native, _plugins
from tenon._descriptions import NodeArg, describe
from tenon._errors import Fail, InvalidArgument
from tenon._options import SessionOptions
from tenon._requests import (
    GPU_PROVIDERS,
    ORT_NAMES,
    ProviderOptions,
    Providers,
    Request,
    plugin_name,
    read_requests,
)
from tenon._source import Model, Source
from tenon._types import OPTIONAL

if TYPE_CHECKING:
    from concurrent.futures import Future

    from tenon._binding import IOBinding
    from tenon._details import ModelMetadata, Step
    from tenon._memory import OrtMemoryInfo
    from tenon._run_options import RunOptions
    from tenon._values import OrtValue

_PICKLE_FORMAT = 1
_FOLDER_KEY = "session.model_external_initializers_file_folder_path"
# onnxruntime's, which concern its optimisers and its own ways to fall back.
_INERT_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


def _convert(
    session: _native.Session, types: Mapping[str, _native.DeclaredType], name: str, given: object
) -> _native.Value:
    from tenon._feeds import to_value

    value = to_value(name, given, types.get(name))
    if value.is_foreign():  # Its maker may still be filling it, on a stream of its own.
        _native.Binding(session).synchronize()
    return value


def _for_run(options: RunOptions) -> _native.RunOptions:
    if not hasattr(options, "_for_run"):
        raise InvalidArgument(f"run_options: expected RunOptions, found {type(options).__name__}")
    return options._for_run()


class InferenceSession:
    """A model, compiled and ready to run. Any number of threads may use it at once.

    A pickle of it holds the model, its external data and the options, and compiles them anew.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: object,
    ) -> None:
        """Providers are in order of preference, and "cpu" follows them if it is absent."""
        if unknown := kwargs.keys() - _INERT_KEYWORDS:
            self._refuse_keywords(sorted(unknown))
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(f"sess_options: expected SessionOptions, found {sess_options!r}")
        self._source = Source(path_or_bytes)
        self._model_path = self._source.path
        self._model_bytes = self._source.content
        self._sess_options = copy.copy(sess_options) if sess_options else SessionOptions()
        self._open(read_requests(providers, provider_options))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs; with no names, all of the model's, in its order.

        A tensor is an array, a sequence is a list, a map is a dict, and an empty optional is None.
        An input may also be nested lists, an OrtValue, or another library's tensor with DLPack.
        Other threads go on meanwhile, and Ctrl-C stops it.
        """
        options = None if run_options is None else _for_run(run_options)
        return self._session.run(output_names, input_feed, options, self._convert, False)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with the outputs as OrtValues."""
        from tenon._values import OrtValue

        options = None if run_options is None else _for_run(run_options)
        values = self._session.run(
            output_names, input_dict_ort_values, options, self._convert, True
        )
        return [OrtValue(value) for value in values]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object] | None = None,
        user_data: object = None,
        run_options: RunOptions | None = None,
    ) -> Future[list[Any]]:
        """Runs on another thread, which then calls `callback(outputs, user_data, error_text)`.

        The arrays must not change until then. `asyncio.wrap_future` makes the result awaitable.
        """
        from tenon import _background

        for name, declared in self._inputs:
            if name not in input_feed and declared[0] != OPTIONAL:
                raise InvalidArgument(f'input "{name}" is missing')
        run = functools.partial(self.run, copy.copy(output_names), dict(input_feed), run_options)
        return _background.start(run, callback, user_data)

    def io_binding(self) -> IOBinding:
        """A new, empty binding."""
        from tenon._binding import IOBinding

        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the bound outputs. All work is complete on return."""
        iobinding._run(self._session, None if run_options is None else _for_run(run_options))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [describe(*argument) for argument in self._inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have one."""
        return [describe(*argument) for argument in self._overridable]

    def get_outputs(self) -> list[NodeArg]:
        """In the model's order."""
        return [describe(*argument) for argument in self._outputs]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """For each of `get_inputs`, where a tensor needs no copy."""
        return self._memories(of_outputs=False)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """For each of `get_outputs`, where the session makes it."""
        return self._memories(of_outputs=True)

    def get_modelmeta(self) -> ModelMetadata:
        """What the model says about itself."""
        from tenon._details import ModelMetadata

        return ModelMetadata(*self._session.metadata())

    def get_session_options(self) -> SessionOptions:
        """The session's own copy of them, which `set_providers` reads again."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """In order of preference, spelled as in onnxruntime where it has the provider."""
        return [ORT_NAMES.get(name, name) for name in self._session.providers()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For each of `get_providers`, the options that the program gave, and a GPU's device_id."""
        given = {plugin_name(name): options for name, options in reversed(self._requests)}
        found = {}
        for name in self._session.providers():
            options = given.get(name, {})
            device = {"device_id": options.get("device", "0")} if name in GPU_PROVIDERS else {}
            found[ORT_NAMES.get(name, name)] = device | options
        return found

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again, for these providers. If that fails, nothing has changed."""
        self._open(read_requests(providers, provider_options))

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another provider."""

    def disable_fallback(self) -> None:
        """Has no effect, since there is none."""

    def end_profiling(self) -> str:
        """Completes the trace that `enable_profiling` asked for, and returns its path."""
        return self._session.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        """When the trace began, as time.time_ns() counts."""
        return self._session.profiling_start_ns()

    def steps(self) -> list[Step]:
        """What a run does, in order, after optimisation."""
        from tenon._details import Step

        return [Step(*step) for step in self._session.steps()]

    def __getstate__(self) -> dict[str, Any]:
        model, options = self._self_contained()
        return {
            "format": _PICKLE_FORMAT,
            "model": model,
            "options": options,
            "providers": self._requests,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise Fail(
                f"the pickle has format {state['format']}, of a newer Tenon: upgrade this one"
            )
        InferenceSession.__init__(self, state["model"], state["options"], state["providers"])

    def _self_contained(self) -> tuple[bytes, SessionOptions]:
        """The model, with options that hold its external data."""
        model, files = self._source.read()
        options = copy.copy(self._sess_options)
        lengths = [len(content) for content in files.values()]
        options.add_external_initializers_from_files_in_memory([*files], [*files.values()], lengths)
        options.optimized_model_filepath = ""  # It has been written.
        return model, options

    def _memories(self, *, of_outputs: bool) -> list[OrtMemoryInfo]:
        from tenon._memory import OrtMemoryInfo

        return [OrtMemoryInfo._of(memory) for memory in self._session.memories(of_outputs)]

    def _refuse_keywords(self, names: list[str]) -> None:
        raise TypeError(f"InferenceSession() got an unexpected keyword argument {names[0]!r}")

    def _append_providers(self, options: _native.Options, requests: list[Request]) -> None:
        for request in requests:
            options.append_provider(*request)

    def _open(self, requests: list[Request]) -> None:
        _plugins.discover()
        settings, source = self._sess_options, self._source
        requests = requests or settings._providers
        options, borrowed = settings._to_native()
        self._append_providers(options, requests)
        model = os.fsencode(source.locate()) if source.content is None else source.content
        session = _native.Session(model, source.content is None, options, borrowed)

        in_memory = {os.path.normpath(name) for name in settings._files}
        files = (
            name for name in session.external_files() if os.path.normpath(name) not in in_memory
        )
        source.note_files(files, settings._config.get(_FOLDER_KEY, "/"))
        self._inputs, self._overridable, self._outputs = session.signature()
        self._convert = functools.partial(_convert, session, dict(self._inputs + self._overridable))
        self._session, self._requests = session, requests
