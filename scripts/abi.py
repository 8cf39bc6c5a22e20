"""Guards the two binary interfaces: the plugins' and the programs'.

Each is a list of facts, as the compiler reads them from its header. A fact that is recorded in
tests/abi must hold for ever. `python -m scripts.abi` records the new ones, and removes none.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scripts.tidy import CLANG

ROOT = Path(__file__).resolve().parents[1]
HEADERS = {
    "plugin": ROOT / "plugin_api/include/tenon/plugin.h",
    "api": ROOT / "bindings/c/include/tenon/tenon.h",
}
OURS = re.compile(r"Tenon|TENON_|Ort|ORT_|ONNX|GetExecutionProviderApi|RegisterCustomOps")
# They count releases.
VERSIONS = ("ORT_API_VERSION", "TENON_ABI_VERSION", "TENON_API_VERSION")
# A struct may grow at its end if it says how large or how new it is, or if only Tenon makes it.
GROWING_FIELDS = ("struct_size", "version")
GROWING_STRUCTS = ("OrtApi",)

Declaration = dict[str, Any]


def _compile(header: Path, *flags: str) -> str:
    command = [CLANG, "-xc", f"-I{header.parents[1]}", *flags, str(header)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _inner(declaration: Declaration, kind: str) -> list[Declaration]:
    return [part for part in declaration.get("inner", []) if part["kind"] == kind]


def _type_of(declaration: Declaration) -> str:
    return re.sub(r" \(unnamed.*?\)", "", declaration["type"]["qualType"])


def _struct_facts(struct: Declaration) -> Iterator[str]:
    name, fields = struct["name"], _inner(struct, "FieldDecl")
    for place, field in enumerate(fields):
        # A slot that has no signature yet may get one.
        if _type_of(field) != "TenonUnbuiltSlot":
            yield f"{name} field {place} is {field['name']}: {_type_of(field)}"
    if fields and fields[0]["name"] not in GROWING_FIELDS and name not in GROWING_STRUCTS:
        yield f"{name} has {len(fields)} fields"


def _constant_in(expression: Declaration) -> int | None:
    if expression["kind"] == "ConstantExpr":
        return int(expression["value"])
    values = (_constant_in(part) for part in expression.get("inner", []))
    return next((value for value in values if value is not None), None)


def _enumerator_facts(enumeration: Declaration) -> Iterator[str]:
    value = -1
    for enumerator in _inner(enumeration, "EnumConstantDecl"):
        stated = _constant_in(enumerator)
        value = value + 1 if stated is None else stated
        if OURS.match(enumeration.get("name") or enumerator["name"]):
            yield f"{enumerator['name']} = {value}"


def facts_of(header: Path) -> list[str]:
    """Types are spelt with their typedefs, each of which is a fact too."""
    facts: list[str] = []
    tree = json.loads(_compile(header, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    for declaration in tree["inner"]:
        kind, name = declaration["kind"], declaration.get("name", "")
        if kind == "EnumDecl":
            facts += _enumerator_facts(declaration)
        elif kind == "RecordDecl" and OURS.match(name):
            facts += _struct_facts(declaration)
        elif declaration.get("inline"):
            continue  # It is compiled into its caller.
        elif kind in ("TypedefDecl", "FunctionDecl") and OURS.match(name):
            facts.append(f"{name} is {_type_of(declaration)}")
    for name, value in re.findall(r"^#define (\w+) (.+)$", _compile(header, "-E", "-dM"), re.M):
        if OURS.match(name) and name not in VERSIONS:
            facts.append(f"{name} = {value}")
    return list(dict.fromkeys(facts))


def snapshot_of(interface: str) -> Path:
    return ROOT / f"tests/abi/{interface}.txt"


def broken(recorded: Sequence[str], facts: Sequence[str]) -> list[str]:
    return [fact for fact in recorded if fact not in facts]


def record() -> None:
    for interface, header in HEADERS.items():
        snapshot = snapshot_of(interface)
        recorded = snapshot.read_text().splitlines() if snapshot.exists() else []
        facts = facts_of(header)
        if lost := broken(recorded, facts):
            sys.exit("\n  ".join([f"{header.name} no longer keeps these promises:", *lost]))
        snapshot.write_text("".join(f"{fact}\n" for fact in facts))
        print(f"{snapshot.relative_to(ROOT)}: {len(facts) - len(recorded)} new facts")


if __name__ == "__main__":
    record()
