"""Writes docs/c-functions.md from the C API's slots, and from its tests' `differs` marks."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/c-functions.md"
SLOTS = ROOT / "bindings/c/include/tenon/ort_api_slots.inc"
SUB_TABLES = ROOT / "bindings/c/sub_table_slots.inc"
SLOT = r"TENON_(CALL|PLAIN|UNBUILT|INERT)\((?:(?<=PLAIN\()[^,]+, )?(\w+)"
STATUSES = {"CALL": "built", "PLAIN": "built", "UNBUILT": "not built", "INERT": "not built, silent"}

INTRODUCTION = """\
# ONNX Runtime's C functions in Tenon

The status of each, for those who are [coming from ONNX Runtime](migrating.md).
`python3 -m scripts.functions_page` writes this page, and a test fails when it is stale.

| Status | Meaning |
|---|---|
| built | it does what ONNX Runtime documents, but for the differences below and [these settings](migrating.md#settings) |
| not built | it returns `ORT_NOT_IMPLEMENTED` with its name. With Tenon's own header, a call does not compile |
| not built, silent | it has no status to say so: it does nothing, and returns zero or NULL |

## Differences

The [C API's tests](building.md#the-c-api) also run on ONNX Runtime. These say what Tenon does where
ONNX Runtime fails one, or could crash in it.
"""  # noqa: E501


def read_differences() -> list[str]:
    reasons = []
    for file in sorted(ROOT.glob("tests/capi/test_*.py")):
        calls = (x for x in ast.walk(ast.parse(file.read_text())) if isinstance(x, ast.Call))
        marks = (call for call in calls if ast.unparse(call.func) == "differs")
        reasons += [ast.literal_eval(x.args[0]) for x in sorted(marks, key=lambda x: x.lineno)]
    return list(dict.fromkeys(reasons))


def read_slots() -> list[tuple[str, int, str]]:
    """Each function's name, first version and status."""
    slots, version = [], 0
    pattern = rf"^/\* Version (\d+),|^(?:/\* Status: (.*?) \*/\n)?{SLOT}"
    for number, note, kind, name in re.findall(pattern, SLOTS.read_text(), re.MULTILINE):
        if number:
            version = int(number)
        else:
            slots.append((name, version, note or STATUSES[kind]))
    return slots


def write_page() -> str:
    slots = read_slots()
    unbuilt = [version for _, version, status in slots if status.startswith("not built")]
    _, *parts = re.split(r"^TENON_SUB_TABLE\((\w+),", SUB_TABLES.read_text(), flags=re.MULTILINE)
    lines = [INTRODUCTION, *(f"- {reason}" for reason in read_differences())]
    lines += ["", "## `OrtApi`", ""]
    lines.append(
        f"{len(slots) - len(unbuilt)} of {len(slots)} are built, among them all up to version "
        f"{min(unbuilt) - 1}. No slot is NULL, even past the last of these."
    )
    lines += ["", "| Function | Version | Status |", "|---|---|---|"]
    lines += [f"| {name} | {version} | {status} |" for name, version, status in slots]
    lines += ["", "## Other tables", "", "| Table | Functions | Built |", "|---|---|---|"]
    for table, code in zip(parts[::2], parts[1::2], strict=True):
        statuses = [STATUSES[kind] for kind, _ in re.findall(SLOT, code)]
        lines.append(f"| `Ort{table}` | {len(statuses)} | {statuses.count('built')} |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(write_page())
