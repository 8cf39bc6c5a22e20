"""Runs programs that were built for ONNX Runtime on it and, unchanged, on Tenon.

Exits with 1 if they disagree, and with 2 if one cannot be had.
Those in C++ and Java need micromamba.
"""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence

from benchmarks.store import ROOT, Store, WorkloadError, add_store_options
from clients.trial import Client, Verdict, judge


def as_text(client: Client, verdict: Verdict) -> str:
    lines = [f"{client.name}: {f'WRONG, {verdict.problem}' if verdict.problem else 'agrees'}"]
    if verdict.answer:
        lines.append(f"answer   {verdict.answer}")
        lines.append(f"error    {verdict.error:.1e} (tolerance {client.tolerance:.0e})")
        lines.append(f"Tenon    {client.provider} took {verdict.node_count} nodes")
    return "\n  ".join(lines)


def main(argv: Sequence[str], clients: Mapping[str, Client]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/clients", description=__doc__)
    known = ", ".join(clients)
    parser.add_argument("names", nargs="*", metavar="CLIENT", help=f"{known} (default: all)")
    add_store_options(parser)
    arguments = parser.parse_args(argv)
    names = arguments.names or list(clients)
    for name in names:
        if name not in clients:
            parser.error(f'expected one of {known}, found "{name}"')

    store = Store(arguments.model_cache, arguments.torch_python)
    build = ROOT / os.environ.get("TENON_BUILD_DIR", "build/release")
    agreeing = wrong = 0
    for name in names:
        try:
            verdict = judge(clients[name], store, build)
        except WorkloadError as error:
            print(f"scripts/clients: {error}", file=sys.stderr)
            continue
        print(as_text(clients[name], verdict), flush=True)
        agreeing += verdict.problem is None
        wrong += verdict.problem is not None
    print(f"\n{agreeing} of {len(names)} clients agree")
    if wrong:
        return 1
    return 0 if agreeing == len(names) else 2


if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from clients.catalog import CLIENTS  # It imports the libraries that read those variables.

    sys.exit(main(sys.argv[1:], CLIENTS))
