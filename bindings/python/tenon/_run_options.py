"""The options of a run."""

from __future__ import annotations

import os
import threading
import weakref

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._options import checked_entry, entry_in


class LoraAdapter:
    """The parameters in an .onnx_adapter file, as further inputs of the runs that activate it."""

    def __init__(self) -> None:
        self._adapter: _native.Adapter | None = None

    def Load(self, file_path: str | os.PathLike[str]) -> None:
        """Reads the file."""
        self._adapter = _native.Adapter(os.fsencode(file_path))


class RunOptions:
    """Any number of runs may share them. A change is for later runs, but for `terminate`."""

    __module__ = "tenon"  # For pickles.
    __slots__ = (
        "_adapters",
        "_config",
        "_in_use",
        "_latest",
        "_lock",
        "_terminate",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.logid = ""  # The run's tag, in the log and in a profile.
        self.log_severity_level = -1  # -1 is the session's.
        self.log_verbosity_level = 0  # Has no effect.
        self.only_execute_path_to_fetches = False  # Has no effect.
        self._terminate = False
        self._config: dict[str, str] = {}
        self._adapters: list[_native.Adapter] = []
        # A run reads its native options without Python's lock, so a change makes new ones.
        self._latest: tuple[object, _native.RunOptions] | None = None
        self._in_use: weakref.WeakSet[_native.RunOptions] = weakref.WeakSet()
        self._lock = threading.RLock()

    @property
    def terminate(self) -> bool:
        """While it is true, runs with these options fail as soon as they can."""
        return self._terminate

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        with self._lock:
            self._terminate = bool(terminate)
            for options in self._in_use:
                options.set_terminate(self._terminate)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Sets an entry, such as "memory.enable_memory_arena_shrinkage"."""
        self._config = self._config | checked_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        """Raises unless it is set."""
        return entry_in(self._config, key)

    def add_active_adapter(self, adapter: LoraAdapter) -> None:
        """Runs take the adapter's parameters as inputs."""
        if adapter._adapter is None:
            raise InvalidArgument("the adapter has not been loaded")
        self._adapters = [*self._adapters, adapter._adapter]

    def _for_run(self) -> _native.RunOptions:
        settings = self.logid, self.log_severity_level, self._config, self._adapters
        latest = self._latest
        if latest is None or latest[0] != settings:
            with self._lock:
                latest = settings, _native.make_run_options(*settings)
                self._in_use.add(latest[1])
                latest[1].set_terminate(self._terminate)
                self._latest = latest
        return latest[1]

    def __reduce__(self) -> tuple[object, ...]:
        if self._adapters:
            raise TypeError("cannot pickle run options that have an adapter")
        names = [name for name in self.__slots__ if not name.startswith("_")]
        state = {name: getattr(self, name) for name in (*names, "_terminate", "_config")}
        return RunOptions, (), (None, state)
