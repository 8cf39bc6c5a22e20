"""Makes `import onnxruntime` give Tenon.

The install's folder lib/tenon/compat/python has a package of that name, which `fill` completes. The
folder comes first on Python's path, and so in every child process too.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

import tenon
from tenon import _native, _plugins
from tenon._errors import EPFail, Fail
from tenon._requests import Request, plugin_name

_NAME = "onnxruntime"
_CPU_OPTIONS = {"precision", "fallback", "exclude_ops", "exclude_nodes"}


def alias_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Tenon, here and in the processes that this one starts.

    Call it before anything imports onnxruntime, which need not be installed.
    """
    if (earlier := sys.modules.get(_NAME)) and not hasattr(earlier, "__tenon_version__"):
        raise Fail("onnxruntime has been imported already: call alias_onnxruntime() before that")
    folder = _plugins.install_path("lib/tenon/compat/python")
    if not os.path.isdir(folder):
        raise Fail(f"{folder} is missing: install Tenon's component compat")
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    inherited = os.environ.get("PYTHONPATH", "")
    if inherited.split(os.pathsep)[0] != folder and os.pathsep not in folder:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, inherited)))


# Pickles name it by this module.
class InferenceSession(tenon.InferenceSession):
    """As Tenon's own, but a provider that cannot run is skipped if another follows it."""

    def _refuse_keywords(self, names: list[str]) -> None:
        warnings.warn(f"tenon: InferenceSession ignores {', '.join(names)}", stacklevel=3)

    def _append_providers(self, options: _native.Options, requests: list[Request]) -> None:
        for place, (name, settings) in enumerate(requests, start=1):
            if plugin_name(name) == "cpu":  # onnxruntime's takes any option, and reads none.
                settings = {key: value for key, value in settings.items() if key in _CPU_OPTIONS}
            try:
                options.append_provider(name, settings)
            except EPFail as error:
                if place == len(requests):
                    raise
                warnings.warn(f"tenon: skipping {name}: {error}", stacklevel=4)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the package's inner modules, each with the names of another module."""

    def __init__(self, origins: dict[str, str]) -> None:
        self._origins = origins

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname not in self._origins:
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        origin = importlib.import_module(self._origins[module.__name__])
        vars(module).update({name: getattr(origin, name) for name in origin.__all__})


def _folders_of_the_original(alias: ModuleType) -> list[str]:
    own = os.path.realpath(os.path.dirname(alias.__path__[0]))
    others = [entry for entry in sys.path if os.path.realpath(entry) != own]
    spec = importlib.machinery.PathFinder.find_spec(_NAME, others)
    return list(spec.submodule_search_locations or ()) if spec and spec.origin else []


def fill(alias: ModuleType) -> None:
    """The original's tools that are plain Python, such as its quantiser, stay within reach."""
    vars(alias).update({name: getattr(tenon, name) for name in tenon.__all__})
    vars(alias).update(
        InferenceSession=InferenceSession,
        __all__=tenon.__all__,
        __version__=tenon.get_version_string(),
        __tenon_version__=tenon.__version__,
    )
    original = _folders_of_the_original(alias)
    alias.__path__ = [*alias.__path__, *original]
    native = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")
    origins = dict.fromkeys([f"{_NAME}.capi", *(f"{_NAME}.capi.{name}" for name in native)], _NAME)
    own = ["backend"] if original else ["backend", "transformers", "transformers.io_binding_helper"]
    sys.meta_path.insert(0, _Finder(origins | {f"{_NAME}.{name}": f"tenon.{name}" for name in own}))
    for name in native:
        importlib.import_module(f"{_NAME}.capi.{name}")
