"""Batch inference on Ray Data, and serving on Ray Serve. It needs the extra `ray`.

Both take the first axis of every input and output for rows that do not depend on each other.
"""

from __future__ import annotations

import asyncio
import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _arrays, _json
from tenon._errors import Error, InvalidArgument
from tenon._options import SessionOptions
from tenon._requests import Providers, Request, read_requests
from tenon._session import InferenceSession
from tenon._source import Model
from tenon.transformers.io_binding_helper import TypeHelper

try:
    import ray
except ModuleNotFoundError as missing:
    raise ImportError("tenon.ray needs Ray: pip install 'ray[data,serve]'") from missing

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["connect", "deployment", "predict"]

Feed = dict[str, "NDArray[Any]"]
_joined: dict[str, str] = {}  # The address that `connect` was last given.


def connect(address: str | None = None, **options: Any) -> None:
    """Joins the cluster at `address` or RAY_ADDRESS, or else starts Ray on this machine.

    `options` are those of ray.init. It does nothing if Ray is running and no address is given.
    """
    if ray.is_initialized():
        known = (None, "auto", ray.get_runtime_context().gcs_address, _joined.get("address"))
        if address not in known:
            raise InvalidArgument(f"Ray is not connected to {address}: call ray.shutdown() first")
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    _joined["address"] = address = address or os.environ.get("RAY_ADDRESS") or "local"
    ray.init(address, **({"include_dashboard": False} if address == "local" else {}) | options)


@dataclass(frozen=True)
class _Recipe:
    """All that a worker needs, since it may share no file with the driver."""

    model: bytes
    options: SessionOptions
    providers: list[Request]

    @classmethod
    def of(cls, session: InferenceSession, providers: Providers | None) -> _Recipe:
        return cls(*session._self_contained(), read_requests(providers, None) or session._requests)

    def open(self) -> InferenceSession:
        options = copy.copy(self.options)
        if options.intra_op_num_threads <= 0:
            cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
            options.intra_op_num_threads = max(1, int(cores))
        return InferenceSession(self.model, options, self.providers)


def _on_the_driver(
    model: Model | InferenceSession, outputs: Sequence[str] | None
) -> tuple[InferenceSession, list[str]]:
    """So that a bad model or name fails here and now, and not in each worker."""
    session = model if isinstance(model, InferenceSession) else InferenceSession(model)
    known = [output.name for output in session.get_outputs()]
    if isinstance(outputs, str) or not set(outputs or ()) <= set(known):
        raise InvalidArgument(f"outputs: expected a list of some of {known}, found {outputs!r}")
    return session, list(outputs or known)


def _as_lists(value: object) -> object:
    """Arrow gives each level of a column of lists as an array of objects, which hides its shape."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0:
        return [_as_lists(item) for item in value]
    return value


class _Rows:
    """Runs a model on any number of rows, even if its first axis has a fixed size."""

    def __init__(self, recipe: _Recipe, outputs: list[str]) -> None:
        self._session = recipe.open()
        self._outputs = outputs
        self.inputs = {argument.name: argument for argument in self._session.get_inputs()}
        sizes = [one.shape[0] for one in self.inputs.values() if one.shape]
        self._fixed = next((size for size in sizes if isinstance(size, int) and size > 0), None)

    def typed(self, name: str, value: object) -> NDArray[Any]:
        """Tables and JSON do not keep a number's width, so it becomes the model's."""
        try:
            number = TypeHelper.ort_type_to_onnx_type(self.inputs[name].type)
            array = _arrays.from_python(_as_lists(value), number)
        except InvalidArgument as error:
            raise InvalidArgument(f'input "{name}": {error}') from None
        if array.ndim == 0:
            raise InvalidArgument(f'input "{name}": expected rows, found a single value')
        # A column of numbers serves an input of one feature.
        return array[:, None] if array.ndim == 1 and self.inputs[name].shape[1:] == [1] else array

    def run(self, feed: Feed) -> Feed:
        counts = {len(array) for array in feed.values()}
        if len(counts) != 1:
            raise InvalidArgument(
                f"expected inputs with one number of rows, found {sorted(counts)}"
            )
        (count,) = counts
        if self._fixed in (None, count) or count == 0:
            return self._run(feed, count)
        assert self._fixed is not None
        parts = []
        for start in range(0, count, self._fixed):
            rows = np.minimum(np.arange(start, start + self._fixed), count - 1)  # The last repeats.
            parts.append(
                self._run({name: array[rows] for name, array in feed.items()}, self._fixed)
            )
        return {
            name: np.concatenate([part[name] for part in parts])[:count] for name in self._outputs
        }

    def _run(self, feed: Feed, count: int) -> Feed:
        results = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        for name, result in results.items():
            if isinstance(result, list):  # Such as ZipMap's dict for each row.
                results[name] = np.fromiter(result, object, len(result))
            if (shape := np.shape(results[name]))[:1] != (count,):
                raise InvalidArgument(
                    f'output "{name}": expected {count} rows, found shape {shape}'
                )
        return results


class Predictor:
    """An actor of `predict`."""

    def __init__(
        self, recipe: list[Any], outputs: list[str], columns: dict[str, str], keep: list[str] | None
    ) -> None:
        self._rows = _Rows(ray.get(recipe[0]), outputs)
        self._columns, self._keep = columns, keep

    def __call__(self, batch: Feed) -> Feed:
        keep = (
            [name for name in batch if name not in self._columns.values()]
            if self._keep is None
            else self._keep
        )
        if absent := {*self._columns.values(), *keep} - batch.keys():
            raise InvalidArgument(f"expected the columns {sorted(absent)}, found {list(batch)}")
        results = self._rows.run(
            {name: self._rows.typed(name, batch[column]) for name, column in self._columns.items()}
        )
        if shared := results.keys() & keep:
            raise InvalidArgument(f"outputs would replace the columns {sorted(shared)}: set `keep`")
        return {name: batch[name] for name in keep} | results


def predict(
    dataset: Any,
    model: Model | InferenceSession,
    *,
    columns: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    providers: Providers | None = None,
    batch_size: int = 64,
    workers: int | tuple[int, int] | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    **ray_options: Any,
) -> Any:
    """A lazy ray.data.Dataset with a row for each of `dataset`'s, and a column for each output.

    An input reads the column of its name, or the one that `columns` gives it. The other columns are
    kept, or else those in `keep`. `workers` is their number, or the least and the most; each has
    `num_cpus` threads. A worker that dies is replaced, and its unfinished rows are run again.
    """
    session, names = _on_the_driver(model, outputs)
    sources = {argument.name: argument.name for argument in session.get_inputs()}
    if unknown := (columns or {}).keys() - sources.keys():
        raise InvalidArgument(
            f"columns: expected inputs of {list(sources)}, found {sorted(unknown)}"
        )
    least, most = (workers, workers) if isinstance(workers, int) else workers or (1, None)
    connect()
    # In a list, the reference stays one: the model goes once to each node, and into no task.
    recipe = [ray.put(_Recipe.of(session, providers))]
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=(
            recipe,
            names,
            sources | dict(columns or {}),
            None if keep is None else list(keep),
        ),
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(min_size=least, max_size=most),
        num_cpus=num_cpus,
        num_gpus=num_gpus,
        **ray_options,
    )


class Server:
    """A replica of `deployment`."""

    def __init__(self, recipe: _Recipe, outputs: list[str], most: int, wait_seconds: float) -> None:
        from ray import serve

        self._rows = _Rows(recipe, outputs)

        async def run(feeds: list[Feed]) -> list[Feed | Error]:
            return await asyncio.to_thread(self._run_all, feeds)

        self._batched = serve.batch(max_batch_size=most, batch_wait_timeout_s=wait_seconds)(run)

    async def __call__(self, request: Any) -> Any:
        from starlette.requests import Request as HttpRequest
        from starlette.responses import JSONResponse

        if not isinstance(request, HttpRequest):
            return await self._answer(request)
        try:
            return JSONResponse(_json.plain(await self._answer(await request.json())))
        except ValueError as error:  # InvalidArgument too.
            return JSONResponse({"error": str(error)}, status_code=400)
        except Error as error:
            return JSONResponse({"error": str(error)}, status_code=500)

    async def _answer(self, inputs: object) -> Feed:
        names = list(self._rows.inputs)
        if not isinstance(inputs, Mapping) or inputs.keys() != set(names):
            found = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise InvalidArgument(f"expected the inputs {names} by name, found {found}")
        result: Feed | Error = await self._batched(
            {name: self._rows.typed(name, inputs[name]) for name in names}
        )
        if isinstance(result, Error):
            raise result
        return result

    def _run_all(self, feeds: list[Feed]) -> list[Feed | Error]:
        """Requests run together if they differ only in their number of rows."""
        groups: dict[object, list[int]] = {}
        for place, feed in enumerate(feeds):
            is_even = len({len(array) for array in feed.values()}) == 1
            key = tuple(array.shape[1:] for array in feed.values()) if is_even else place
            groups.setdefault(key, []).append(place)
        results: dict[int, Feed | Error] = {}
        for places in groups.values():
            results.update(zip(places, self._run_together([feeds[i] for i in places]), strict=True))
        return [results[place] for place in range(len(feeds))]

    def _run_together(self, feeds: list[Feed]) -> list[Feed | Error]:
        try:
            joined = self._rows.run(
                {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
            )
        except Error as error:  # One bad request must not fail the others.
            return [error] if len(feeds) == 1 else [self._run_together([feed])[0] for feed in feeds]
        ends = np.cumsum([len(next(iter(feed.values()))) for feed in feeds])
        spans = zip([0, *ends[:-1]], ends, strict=True)
        return [{name: array[start:end] for name, array in joined.items()} for start, end in spans]


def deployment(
    model: Model | InferenceSession,
    *,
    outputs: Sequence[str] | None = None,
    providers: Providers | None = None,
    max_batch_size: int = 16,
    batch_wait_timeout_s: float = 0.005,
    num_cpus: float = 1,
    num_gpus: float = 0,
    **serve_options: Any,
) -> Any:
    """An application for serve.run. `serve_options` are serve.deployment's, such as num_replicas.

    A request has the inputs by name, each with one or more rows: a dict to the handle, or JSON over
    HTTP. So has the answer the outputs. Up to `max_batch_size` requests are run as one.
    """
    from ray import serve

    session, names = _on_the_driver(model, outputs)
    connect()
    resources = {"num_cpus": num_cpus, "num_gpus": num_gpus} | serve_options.pop(
        "ray_actor_options", {}
    )
    # Enough requests must reach a replica to fill the next batch while one runs.
    defaults = {
        "name": "tenon",
        "max_ongoing_requests": 2 * max_batch_size,
        "ray_actor_options": resources,
    }
    deployed = serve.deployment(**defaults | serve_options)(Server)
    # By value: what ray.put holds is lost with the driver, which a deployment may outlive.
    return deployed.bind(
        _Recipe.of(session, providers), names, max_batch_size, batch_wait_timeout_s
    )
