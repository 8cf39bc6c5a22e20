"""explain() and verify(): the `tenon` command's, for a model and arrays that Python holds."""

from __future__ import annotations

import html
import json
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from _tenon_launcher import environment_with

from tenon import _json, _plugins
from tenon._errors import Fail, InvalidArgument
from tenon._options import GraphOptimizationLevel
from tenon._requests import Providers, Request, read_requests
from tenon._session import InferenceSession
from tenon._source import Model, Source


@dataclass(frozen=True)
class Explanation:
    """Which provider took each node and why. It prints as text, and a notebook shows a picture."""

    text: str
    data: dict[str, Any] = field(repr=False)  # What `tenon explain --json` prints.
    html: str = field(repr=False)  # A page that needs nothing else.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts away from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'title="tenon explain" style="width: 100%; height: 44rem; border: 0"></iframe>'
        )


@dataclass(frozen=True)
class Verification:
    """True if the model passed. It prints as text, which names the first node that differs."""

    passed: bool
    text: str
    data: dict[str, Any] = field(repr=False)  # What `tenon verify --json` prints.

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


def _provider_list(requests: Sequence[Request]) -> str:
    def escaped(text: str) -> str:
        return "".join(f"\\{letter}" if letter in "\\,:" else letter for letter in text)

    entries = ([name, *(f"{k}={v}" for k, v in options.items())] for name, options in requests)
    return ",".join(":".join(map(escaped, entry)) for entry in entries)


class _Command:
    """One run of the command, with its files in a folder of its own."""

    def __init__(self, subcommand: str, folder: Path) -> None:
        self._folder = folder
        self._words = [_plugins.install_path("bin", "tenon"), subcommand]
        self._model = ""
        for path in _plugins.registered_files():
            self.add("plugin", path)

    def add(self, option: str, value: object) -> None:
        if value is not None and value is not False:
            self._words.append(f"--{option}" if value is True else f"--{option}={value}")

    def add_model(self, model: Model | InferenceSession, providers: Providers | None) -> None:
        requests = read_requests(providers, None)
        if isinstance(model, InferenceSession):
            options = model.get_session_options()
            if options._operators or options._initializers or options._files or options._sizes:
                raise InvalidArgument(
                    "a session with Python operators, given weights or fixed dimensions cannot be "
                    "examined, since that happens in another process: use its steps()"
                )
            # What the session has, after any that were skipped.
            given = model.get_provider_options()
            requests = requests or [(name, given[name]) for name in model.get_providers()]
            self.add("threads", max(options.intra_op_num_threads, 0))
            self.add(
                "no-optimize",
                options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL,
            )
            self.add(
                "allow-newer-opsets",
                options._config.get("session.allow_released_opsets_only") == "0",
            )
        source = model._source if isinstance(model, InferenceSession) else Source(model)
        if source.content is None:
            self._model = source.locate()
        else:
            self._model = os.fspath(self._folder / "model.onnx")
            Path(self._model).write_bytes(source.content)
        # As in a session, the variable replaces the program's list.
        if requests and not os.environ.get("TENON_PROVIDERS"):
            self.add("providers", _provider_list(requests))

    def add_values(self, option: str, values: Mapping[str, object] | None) -> None:
        """Arrays keep their type in a .npz file. JSON has the rest, in the model's own types."""
        given = {name: value for name, value in (values or {}).items() if value is not None}
        arrays = {
            name: value
            for name, value in given.items()
            if isinstance(value, np.ndarray)
            and value.dtype.kind in "biufc"
            and value.dtype.isbuiltin != 2
        }
        if arrays:
            with zipfile.ZipFile(path := self._folder / f"{option}.npz", "w") as archive:
                for (
                    name,
                    array,
                ) in arrays.items():  # np.savez would take some names for its options.
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
            self.add(option, path)
        if others := {
            name: _json.plain(value) for name, value in given.items() if name not in arrays
        }:
            (path := self._folder / f"{option}.json").write_text(json.dumps(others))
            self.add(option, path)

    def run(self) -> tuple[str, dict[str, Any]]:
        report = self._folder / "report.json"
        done = subprocess.run(
            [*self._words, f"--save-json={report}", "--", self._model],
            env=environment_with(_plugins.plugin_folders()[:-1]),
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
        )
        if not report.exists():
            cause = (
                done.stderr.strip().removeprefix("tenon: ") or f"it ended with {done.returncode}"
            )
            raise (InvalidArgument if done.returncode == 2 else Fail)(self.tidy(cause))
        return self.tidy(done.stdout).rstrip(), json.loads(self.tidy(report.read_text("utf-8")))

    def tidy(self, text: str) -> str:
        """Without the folder, which is about to go."""
        return text.replace(f"{self._folder}/", "")


def explain(
    model: Model | InferenceSession,
    inputs: Mapping[str, object] | None = None,
    *,
    providers: Providers | None = None,
    dims: Mapping[str, int] | None = None,
    run: bool = True,
    seconds: float = 0.5,
) -> Explanation:
    """Shows which provider takes each node and why, what is fused, and where the time goes.

    It times runs for `seconds`, unless `run` is false. Inputs that are not given are random, and
    `dims` has the sizes of their symbols.
    """
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        command = _Command("explain", Path(folder))
        command.add_model(model, providers)
        command.add_values("input", inputs)
        for symbol, size in (dims or {}).items():
            command.add("dim", f"{symbol}={size}")
        command.add("no-run", not run)
        command.add("seconds", seconds)
        command.add("html", page := Path(folder, "page.html"))
        text, data = command.run()
        return Explanation(
            text.rpartition("\n\nWrote ")[0], data, command.tidy(page.read_text("utf-8"))
        )


def verify(
    model: Model | InferenceSession,
    inputs: Mapping[str, object] | None = None,
    *,
    providers: Providers | None = None,
    expect: Mapping[str, object] | None = None,
    against: Providers | None = None,
    dims: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    inner: bool = False,
    allow_non_finite: bool = False,
) -> Verification:
    """Compares outputs with a reference's, and finds the first node that differs or makes a NaN.

    The reference is the outputs or inner values in `expect`, or else the providers `against`, by
    default the CPU, without optimisation. `inner` checks every node even if the outputs agree.
    """
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        command = _Command("verify", Path(folder))
        command.add_model(model, providers)
        command.add_values("input", inputs)
        command.add_values("expect", expect)
        for symbol, size in (dims or {}).items():
            command.add("dim", f"{symbol}={size}")
        command.add("against", _provider_list(read_requests(against, None)) or None)
        for option, value in {
            "rtol": rtol,
            "atol": atol,
            "inner": inner,
            "allow-non-finite": allow_non_finite,
        }.items():
            command.add(option, value)
        text, data = command.run()
        return Verification(data["passed"], text, data)
