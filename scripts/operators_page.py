"""Writes docs/operators.md from what a build's plugins report and from ONNX's schemas."""

import argparse
import json
import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx.defs import OpSchema

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/operators.md"
CORE_OPERATORS = {"Constant", "If", "Loop", "Scan", "SequenceMap"}
# The page must not depend on which optional providers a machine can build.
PROVIDERS = {"cpu"}
TYPE_NAMES = {"float": "float32", "double": "float64"}

INTRODUCTION = """\
# Operators

What the CPU provider and the bundled operator libraries run, beside ONNX {onnx_version}'s schemas.
`tenon operators` lists the same for any installed plugin.
`.venv/bin/python -m scripts.operators_page` writes this page, and a test fails when it is stale.

| Column | Meaning |
|---|---|
| Opsets | those of the operator's domain that a model may import |
| Element types | of the first input; "all" is every type that the schema allows |
| Run by | a plugin; the core; or its body, which is ONNX's definition of it in other operators |

A node that no plugin takes is replaced by its body, if it has one.
[The CPU provider](cpu.md#where-onnx-is-silent) lists the choices that ONNX leaves open.
"""

Key = tuple[str, str]  # A domain and an operator.


@dataclass(frozen=True)
class Support:
    plugin: str
    since_version: int
    element_types: list[str]  # Empty if the plugin does not say.


def read_supports(program: Path) -> dict[Key, Support]:
    environment = {name: text for name, text in os.environ.items() if name != "TENON_PLUGIN_PATH"}

    def ask(subcommand: str) -> bytes:
        return subprocess.check_output([program, subcommand, "--json"], env=environment)

    libraries = {
        item["name"] for item in json.loads(ask("providers")) if item["kind"] != "provider"
    }
    supports: dict[Key, Support] = {}
    for item in json.loads(ask("operators")):
        if item["plugin"] in PROVIDERS | libraries:
            support = Support(item["plugin"], item["since_version"], item["element_types"])
            supports.setdefault((item["domain"], item["op_type"]), support)
    return supports


def read_forms() -> dict[Key, list[OpSchema]]:
    """Each operator's schemas, oldest first."""
    forms = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        forms[schema.domain, schema.name].append(schema)
    return dict(forms)


def opsets_text(forms: list[OpSchema]) -> str:
    first = next(form for form in forms if not form.deprecated).since_version
    return f"{first} to {forms[-1].since_version - 1}" if forms[-1].deprecated else f"{first} on"


def types_text(forms: list[OpSchema], support: Support) -> str:
    spellings = (text for form in forms for first in form.inputs[:1] for text in first.types)
    names = (match[1] for text in spellings if (match := re.fullmatch(r"tensor\((\w+)\)", text)))
    allowed = {TYPE_NAMES.get(name, name) for name in names}
    missing = sorted(allowed.difference(support.element_types or allowed))
    return f"all but {', '.join(missing)}" if missing else "all"


def has_body(form: OpSchema) -> bool:
    return bool(form.has_function or form.has_context_dependent_function)  # type: ignore[attr-defined]


def describe(key: Key, forms: list[OpSchema], support: Support | None) -> list[str] | None:
    """The cells after an operator's name, or None if nobody runs it."""
    if support and not forms:
        return [f"{support.since_version} on", ", ".join(support.element_types), support.plugin]
    if support:
        taken = [form for form in forms if form.since_version >= support.since_version]
        return [opsets_text(taken), types_text(taken, support), support.plugin]
    if key[0] == "" and key[1] in CORE_OPERATORS:
        return [opsets_text(forms), "all", "core"]
    if with_body := [form for form in forms if has_body(form)]:
        return [opsets_text(with_body), "as its body's operators", "body"]
    return None


def write_page(program: Path) -> str:
    """`program` is the `tenon` command."""
    supports, forms = read_supports(program), read_forms()
    tables: dict[str, list[str]] = defaultdict(list)
    unrun = []
    library_domains: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in sorted(supports.keys() | forms.keys(), key=lambda key: (key[0], key[1].lower())):
        domain, name = key[0] or "ai.onnx", key[1]
        if key not in forms and supports[key].plugin not in PROVIDERS:
            library_domains[name, supports[key].plugin].append(f"`{domain}`")
        elif cells := describe(key, forms.get(key, []), supports.get(key)):
            tables[domain].append(f"| {' | '.join([name, *cells])} |\n")
        else:
            unrun.append(f"- {name} (`{domain}`)\n")

    release = ".".join(onnx.__version__.split(".")[:2])
    sections = [INTRODUCTION.format(onnx_version=release)]
    if unrun:
        sections.append("## Run by nobody\n\n" + "".join(unrun))
    heading = "| Operator | Opsets | Element types | Run by |\n|---|---|---|---|\n"
    sections += [f"## `{domain}`\n\n{heading}{''.join(rows)}" for domain, rows in tables.items()]
    sections.append(
        "## Defined by [operator libraries](operator-libraries.md)\n\n"
        "| Operator | Domains | Run by |\n|---|---|---|\n"
        + "".join(
            f"| {name} | {', '.join(domains)} | {library} |\n"
            for (name, library), domains in library_domains.items()
        )
    )
    return "\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="a build tree")
    PAGE.write_text(write_page(parser.parse_args().build / "bin/tenon"))


if __name__ == "__main__":
    main()
