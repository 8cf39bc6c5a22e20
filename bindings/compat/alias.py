"""Tenon, under onnxruntime's name. It is installed as compat/python/onnxruntime/__init__.py."""

import importlib.machinery
import os
import sys


def _import_tenon() -> None:
    """The package of this install, if it has one for this Python, or else the interpreter's own."""
    prefix = os.path.realpath(__file__).rsplit(os.sep, 6)[0]
    # A wheel's package is its prefix. A build tree has it in python/.
    for folder in (prefix, os.path.join(prefix, "python", "tenon")):
        if "tenon" in sys.modules or not importlib.machinery.PathFinder.find_spec(
            "_native", [folder]
        ):
            continue
        sys.path.insert(0, os.path.dirname(folder))
        try:
            importlib.import_module("tenon")
        finally:
            sys.path.remove(os.path.dirname(folder))
    try:
        importlib.import_module("tenon._alias")
    except ModuleNotFoundError as error:
        if error.name not in ("tenon", "tenon._alias"):
            raise
        raise ImportError(
            f"onnxruntime stands for Tenon here, and {sys.executable} cannot import that: "
            "install the wheel tenon-runtime for it"
        ) from error


_import_tenon()
sys.modules["tenon._alias"].fill(sys.modules[__name__])
