"""ONNX Runtime's C API from Python, for any library that has it. Tenon's header gives the types.

`ort.Function(...)` raises OrtError for a status. Pointer arguments that are left out at the end are
results, and are returned. Handles are integers. Texts, lists, arrays and functions are converted.
"""

import ctypes as c
import re
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "bindings/c/include/tenon"
POINTER = c.c_void_p
SCALARS = {
    "bool": c.c_bool,
    "float": c.c_float,
    "int32_t": c.c_int32,
    "int64_t": c.c_int64,
    "size_t": c.c_size_t,
    "uint32_t": c.c_uint32,
    "uint64_t": c.c_uint64,
    "unsignedchar": c.c_ubyte,
    "void": None,
}
CALLBACKS = {
    "OrtLoggingFunction": c.CFUNCTYPE(None, POINTER, c.c_int, *[c.c_char_p] * 4),
    "OrtCustomCreateThreadFn": c.CFUNCTYPE(POINTER, POINTER, POINTER, POINTER),
    "OrtCustomJoinThreadFn": c.CFUNCTYPE(None, POINTER),
    "RunAsyncCallbackFn": c.CFUNCTYPE(None, POINTER, c.POINTER(POINTER), c.c_size_t, POINTER),
    "LoopBody": c.CFUNCTYPE(None, POINTER, c.c_size_t),
}
# Their results look like the caller's, and are not.
LENDERS = {
    "GetAllocatorWithDefaultOptions",
    "KernelContext_GetOutput",
    "ShapeInferContext_GetInputTypeShape",
}


def code_of(name):
    return re.sub(r"/\*.*?\*/", "", (INCLUDE / name).read_text(), flags=re.DOTALL)


class Enumerators:
    def __init__(self):
        for name, value in re.findall(r"(\w+) = (-?\d+),", code_of("ort_api.h")):
            setattr(self, name.removeprefix("ORT_").removeprefix("ONNX_"), int(value))


K = Enumerators()


def ctype_of(text):
    """Any other name is that of an enumeration, or int itself."""
    text = text.replace(" ", "")
    return POINTER if "*" in text else CALLBACKS.get(text) or SCALARS.get(text, c.c_int)


def types_of(parameters):
    parameters = parameters.replace("void (*body)(void*, size_t)", "LoopBody body")
    return [
        re.sub(r"\w+$", "", one.strip()).strip() for one in parameters.split(",") if one != "void"
    ]


def read_slots():
    """By name: index, version, whether it gives a status, its result and its parameters."""
    slots, version = {}, 0
    text = (INCLUDE / "ort_api_slots.inc").read_text()
    pattern = r"^/\* Version (\d+),|^TENON_(CALL|PLAIN|UNBUILT|INERT)\((.*?)\)$"
    for number, kind, rest in re.findall(pattern, text, re.MULTILINE | re.DOTALL):
        if number:
            version = int(number)
            continue
        parts = re.split(r",\s*", rest, maxsplit=2 if kind == "PLAIN" else 1)
        result = parts.pop(0) if kind == "PLAIN" else "OrtStatus*"
        parameters = types_of(parts[1]) if parts[1:] else []
        slots[parts[0]] = (len(slots), version, kind != "PLAIN", result, parameters)
    return slots


SLOTS = read_slots()


def struct_named(name, header):
    """A struct of the header's. Its function pointers take Python functions through `fill`."""
    body = re.search(rf"struct {name} \{{(.*?)\}}", code_of(header), re.DOTALL)[1]
    fields = []
    for member in (" ".join(one.split()) for one in body.split(";")[:-1]):
        if function := re.fullmatch(r"(.*?) ?\(\*(\w+)\)\((.*)\)", member):
            result, field, parameters = function.groups()
            fields.append((field, c.CFUNCTYPE(*map(ctype_of, [result, *types_of(parameters)]))))
        else:
            kind, field = member.rsplit(" ", 1)
            fields.append((field, c.c_char_p if kind == "const char*" else ctype_of(kind)))
    return type(name, (c.Structure,), {"_fields_": fields})


def fill(struct, **functions):
    kinds = dict(struct._fields_)
    for name, function in functions.items():
        setattr(struct, name, kinds[name](function))
    return struct


class OrtError(Exception):
    def __init__(self, code, message):
        super().__init__(f"code {code}: {message}")
        self.code = code


class Api:
    """Owns the handles that it gives out, until they are released or `release_all` is called."""

    def __init__(self, path):
        self.library = c.CDLL(str(path))
        self.library.OrtGetApiBase.restype = c.POINTER(POINTER)
        self.base = self.library.OrtGetApiBase()
        self.table = c.cast(c.CFUNCTYPE(POINTER, c.c_uint32)(self.base[0])(18), c.POINTER(POINTER))
        self.called = set()
        self.owned = {}  # From each handle to the function that releases it.
        self.kept = []  # What the library may still point to.

    def __getattr__(self, name):
        index, _, has_status, result, parameters = SLOTS[name]
        function = c.CFUNCTYPE(*map(ctype_of, [result, *parameters]))(self.table[index])

        def call(*given):
            self.called.add(name)
            wanted = [kind[:-1] for kind in parameters[len(given) :]]
            results = [ctype_of(kind)() for kind in wanted]
            arguments = [self.convert(*pair) for pair in zip(given, parameters, strict=False)]
            if name.startswith("Release"):
                self.owned.pop(given[0], None)
            returned = function(*arguments, *map(c.byref, results))
            if has_status:
                self.check(returned)
            elif not results:
                return self.read(returned, result) if result != "OrtStatus*" else returned
            values = [self.read(one.value, kind) for one, kind in zip(results, wanted, strict=True)]
            if name in LENDERS:
                self.owned.pop(values[0], None)
            return values[0] if len(values) == 1 else tuple(values)

        return call

    def check(self, status):
        if status:
            error = OrtError(self.GetErrorCode(status), self.GetErrorMessage(status))
            self.ReleaseStatus(status)
            raise error

    def convert(self, value, kind):
        if isinstance(value, str | Path):
            value = str(value).encode()
        elif isinstance(value, list | tuple):
            item = kind.removeprefix("const ").removesuffix("const*").removesuffix("*")
            if any(isinstance(one, str) for one in value):
                value = (c.c_char_p * len(value))(
                    *[None if one is None else one.encode() for one in value]
                )
            else:
                value = (ctype_of(item) * len(value))(*value)
        elif callable(value) and not isinstance(value, CALLBACKS[kind]):
            value = CALLBACKS[kind](value)
        self.kept.append(value)
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        if value is None and kind in CALLBACKS:
            return CALLBACKS[kind]()
        is_object = isinstance(value, c.Structure | c.c_size_t)
        return c.byref(value) if is_object else value

    def read(self, value, kind):
        if kind == "const char*":
            return value and c.string_at(value).decode()
        if kind.startswith("Ort") and kind.endswith("*") and value:
            self.own(value, kind[3:-1].removesuffix("V2"))
        return value

    def own(self, handle, kind):
        if f"Release{kind}" in SLOTS:
            self.owned[handle] = f"Release{kind}"
        return handle

    def release_all(self):
        while self.owned:
            handle, release = self.owned.popitem()
            getattr(self, release)(handle)
        self.kept.clear()
