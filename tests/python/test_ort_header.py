"""Tenon's C header against ONNX Runtime's own, which TENON_ORT_INCLUDE names the folder of.

The compiler does the comparing. Whatever is newer than that header is left out.
"""

import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[2] / "bindings/c"
ORT_INCLUDE = os.environ.get("TENON_ORT_INCLUDE")
pytestmark = pytest.mark.skipif(
    not ORT_INCLUDE, reason="TENON_ORT_INCLUDE is not set to a folder with onnxruntime_c_api.h"
)

# A parameter may be a function, with parentheses of its own.
SLOT = r"(TENON_(?:PLAIN\([^,]+, |[A-Z]+\()(\w+)(?:[^()]|\([^()]*\))*\))"
PRELUDE = """
#include <onnxruntime_c_api.h>
#include <tenon/tenon.h>
#include <type_traits>
template <class R, class... A> auto WithoutNoexcept(R (*)(A...)) -> R (*)(A...);
template <class R, class... A> R ResultOf(R (*)(A...));
uint32_t WithoutNoexcept(uint32_t);
#define SIGNATURE(name) decltype(WithoutNoexcept(Table::name))
#define HAS_STATUS(name) std::is_same_v<decltype(ResultOf(Table::name)), OrtStatus*>
#define TENON_PLAIN(result, name, ...) std::is_same_v<SIGNATURE(name), result (*)(__VA_ARGS__)>
#define TENON_CALL(name, ...) TENON_PLAIN(OrtStatus*, name, __VA_ARGS__)
#define TENON_UNBUILT(name) HAS_STATUS(name)
#define TENON_INERT(name) !HAS_STATUS(name)
"""


def code_of(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.DOTALL)


def their_words():
    return set(re.findall(r"\w+", code_of(Path(ORT_INCLUDE) / "onnxruntime_c_api.h")))


def assert_compiles(lines):
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", "-xc++", "-"]
    command += [f"-I{ORT_INCLUDE}", f"-I{SOURCES / 'include'}"]
    source = PRELUDE + "\n".join(lines)
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_slots_have_the_same_places_and_signatures():
    tables = {"Api": code_of(SOURCES / "include/tenon/ort_api_slots.inc")}
    _, *parts = re.split(r"TENON_SUB_TABLE\((\w+),", code_of(SOURCES / "sub_table_slots.inc"))
    tables |= zip(parts[::2], parts[1::2], strict=True)
    lines = []
    for table, code in tables.items():
        slots = re.findall(SLOT, code)
        assert slots
        lines.append(f"template <class Table> void Check{table}() {{")
        for index, (slot, name) in enumerate(slots):
            lines += [
                f"if constexpr (sizeof(Table) > {index} * sizeof(void*)) {{",
                f'static_assert(offsetof(Table, {name}) == {index} * sizeof(void*), "{name}");',
                f'static_assert({slot}, "{name}"); }}',
            ]
        lines.append(f"}} template void Check{table}<Ort{table}>();")
    assert_compiles(lines)


def test_enumerators_have_the_same_values():
    theirs = their_words()
    ours = re.findall(r"(\w+) = (-?\d+),", code_of(SOURCES / "include/tenon/ort_api.h"))
    lines = [f"static_assert({name} == {value});" for name, value in ours if name in theirs]
    assert len(lines) > len(ours) * 3 // 4
    assert_compiles(lines)


def test_provider_structs_have_the_same_layouts():
    theirs = their_words()
    ours = code_of(SOURCES / "include/tenon/ort_provider_options.inc")
    lines = [f"namespace ours {{ {ours} }}"]
    for struct, body in re.findall(r"struct (\w+) \{(.*?)\}", ours, re.DOTALL):
        fields = re.findall(r"(\w+);", body)
        # After a field that an older header lacks, the rest lie elsewhere in it.
        for field in itertools.takewhile(theirs.__contains__, fields):
            same = [f"offsetof({{0}}{struct}, {field})", f"sizeof({{0}}{struct}::{field})"]
            lines += [f"static_assert({x.format('')} == {x.format('ours::')});" for x in same]
    assert len(lines) > 60
    assert_compiles(lines)


@pytest.mark.parametrize(
    ("struct", "header"),
    [
        ("OrtApiBase", "ort_api.h"),
        ("OrtAllocator", "ort_api.h"),
        ("OrtCustomOp", "ort_custom_op.inc"),
    ],
)
def test_structs_of_functions_have_the_same_layouts_and_signatures(struct, header):
    body = re.search(
        rf"struct {struct} {{(.*?)}}", code_of(SOURCES / "include/tenon" / header), re.S
    )
    lines = [f"struct Ours {{ {body[1]} }};", "template <class Table> void Check() {"]
    for declaration in body[1].split(";")[:-1]:
        name = re.search(r"\(\*(\w+)\)|(\w+)$", declaration)
        name = name[1] or name[2]
        lines += [
            f"if constexpr (sizeof(Table) > offsetof(Ours, {name})) {{",
            f"static_assert(offsetof(Table, {name}) == offsetof(Ours, {name}));",
            f"static_assert(std::is_same_v<SIGNATURE({name}), decltype(Ours::{name})>); }}",
        ]
    assert_compiles([*lines, f"}} template void Check<{struct}>();"])


def test_callbacks_have_the_same_signatures():
    """A name may be given to a type twice, if it is the same type."""
    ours = re.findall(
        r"typedef [\w *]+\(\*\w+\)[^;]*;", code_of(SOURCES / "include/tenon/ort_api.h")
    )
    assert len(ours) > 5
    assert_compiles(ours)
