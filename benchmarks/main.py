"""Races Tenon against onnxruntime and OpenVINO. Exits with 1 if Tenon fails or answers wrongly."""

import argparse
import math
import os
import sys
from collections.abc import Sequence

from benchmarks import costs, machine, race, report, scaling, suite, worker
from benchmarks.store import Store, WorkloadError, add_store_options


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, found {text}")
    return float(text)


def dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE, found {text}")
    return name, count(size)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=list(suite.NAMED),
        metavar="MODEL",
        help=f"an ONNX file, or one of {', '.join(suite.NAMED)} (default: all of these)",
    )
    add("--accuracy", action="store_true", help="time nothing; compare answers at several shapes")
    add("--costs", action="store_true", help="measure a call, a node, sharing and decoding")
    add("--scaling", action="store_true", help="measure loading with 10,000 and 100,000 nodes")
    add("--bf16", action="store_true", help="add Tenon with bfloat16 products")
    add("--json", action="store_true", help="report as JSON")
    add("--threads", type=count, default=2, help="for each engine (default: %(default)s)")
    add("--batch", type=count, default=1, help="of the named models (default: %(default)s)")
    add("--changing-lengths", action="store_true", help="give encoders a new length in every call")
    add("--callers", type=count, default=0, help="threads that share each session")
    add("--rounds", type=count, default=5, help="processes for each engine (default: %(default)s)")
    add("--seconds", type=amount, default=2, help="timed in each process (default: %(default)s)")
    add("--tolerance", type=amount, default=1e-4, help="relative L2 error (default: %(default)s)")
    add(
        "--without",
        action="append",
        default=[],
        choices=[engine for engine in worker.ENGINES if engine not in (race.REFERENCE, race.BF16)],
        help="leave an engine out",
    )
    add(
        "--dim",
        action="append",
        default=[],
        type=dimension,
        metavar="NAME=SIZE",
        help="the size of a free dimension in an ONNX file's inputs",
    )
    add_store_options(parser)
    arguments = parser.parse_args(argv)
    if (arguments.costs or arguments.scaling) and arguments.json:
        parser.error(f"--{'costs' if arguments.costs else 'scaling'} has no JSON form")
    return arguments


def main(argv: Sequence[str], perform: race.Perform = worker.perform_in_new_process) -> int:
    arguments = parse(argv)
    without = arguments.without + ([] if arguments.bf16 else [race.BF16])
    engines = [engine for engine in worker.ENGINES if engine not in without]
    settings = race.Settings(
        engines,
        arguments.threads,
        arguments.rounds,
        arguments.seconds,
        arguments.tolerance,
        arguments.callers,
    )
    store = Store(arguments.model_cache, arguments.torch_python)
    request = suite.Request(store, arguments.batch, arguments.changing_lengths, dict(arguments.dim))

    comparisons = []
    try:
        if arguments.scaling:
            return 0 if scaling.report(arguments.rounds) else 1
        if arguments.costs:
            print(costs.report(request, settings, perform))
            return 0
        loaded = {m: suite.load(m, request) for m in arguments.models}
        host = machine.describe()
        for name, work in loaded.items():
            print(f"Running {name}", file=sys.stderr)
            if arguments.accuracy:
                comparisons += race.check_accuracy(name, work, settings, perform)
            else:
                comparisons.append(race.race(name, work, settings, perform))
    except (WorkloadError, worker.EngineError) as error:
        print(f"benchmarks/run: {error}", file=sys.stderr)
        return 2

    print((report.as_json if arguments.json else report.as_text)(host, settings, comparisons))
    results = (result for comparison in comparisons for result in comparison.results)
    return 1 if any(r.engine.startswith("tenon") and r.problem for r in results) else 0


if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    sys.exit(main(sys.argv[1:]))
