"""Loads and runs models that have seeded mistakes. Each must give a result or an error.

A mutant's name is its specimen's, and a number. The same name always gives the same mutant.
"""

import argparse
import collections
import faulthandler
import itertools
import os
import pickle
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from mistakes import Lore, Mutant, graphs_in

import tenon

MEMORY_LIMIT_MIB = 32
# For the whole process. AddressSanitizer has its own cap, which scripts/mutate sets.
ADDRESS_SPACE_BYTES = 3 << 30
# A loop may be endless by right, so the run is asked to stop. It must then do so.
SECONDS_TO_TERMINATE = 1
SECONDS_TO_HANG = 30
BATCH = 250
# The work of an exception or of a last line of defence, and not of a check.
UNFORESEEN = re.compile(
    r"broke the ABI|operator promises|unknown exception|std::|vector::|basic_string|_M_|::at\b"
    r"|out of memory$"
)
FOREIGN_FRAME = re.compile(r" +#\d+ .* (/usr/include/|\S*libsanitizer/)|=+$")


class Specimens:
    def __init__(self, folder):
        self.all = {path.name: pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*"))}
        if not self.all:
            sys.exit(f"there are no specimens in {folder}: scripts/test collects them")
        operators, attributes = set(), collections.defaultdict(dict)
        self.shares = {}
        for name, (content, _) in self.all.items():
            main = onnx.load_from_string(content).graph
            self.shares[name[:8]] = 5 if len({node.op_type for node in main.node}) == 1 else 1
            for graph in graphs_in(main):
                for node in graph.node:
                    operators.add((node.domain, node.op_type, len(node.input)))
                    for x in node.attribute:
                        if not x.HasField("g") and x.ByteSize() < 200:
                            attributes[node.op_type].setdefault(x.name, {})[str(x)] = x
        flat = {
            op: [x for _, of_name in sorted(by_name.items()) for x in sample(of_name)]
            for op, by_name in attributes.items()
        }
        self.lore = Lore(sorted(operators), flat)

    def names(self, first):
        """Each set of operators has its share, however many tests it has. One alone has most."""
        kinds = [list(same) for _, same in itertools.groupby(self.all, lambda name: name[:8])]
        for turn in itertools.count(first):
            for same in kinds:
                share = self.shares[same[0][:8]]
                numbers = range(turn * share, (turn + 1) * share)
                yield from (f"{same[number % len(same)]}:{number}" for number in numbers)

    def mutant(self, name):
        return Mutant(*self.all[name.partition(":")[0]], name, self.lore)


def sample(by_text):
    texts = sorted(by_text)
    return [by_text[text] for text in random.Random(0).choices(texts, k=6)]


def attempt(mutant, content, providers):
    """Says how far it got, or raises."""
    rng = mutant.rng
    options = tenon.SessionOptions(intra_op_num_threads=rng.choice([1, 1, 1, 2]))
    options.add_session_config_entry("tenon.memory_limit", str(MEMORY_LIMIT_MIB))
    options.log_severity_level = 4
    if rng.random() < 0.3:
        options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_DISABLE_ALL
    os.environ["TENON_CPU_ISA"] = rng.choice(["avx512", "avx512", "avx512", "portable"])
    run_options = tenon.RunOptions()
    # A run calls Python's handlers of signals now and then.
    signal.signal(signal.SIGVTALRM, lambda *_: setattr(run_options, "terminate", True))
    outcome = "refused at load"
    try:
        session = tenon.InferenceSession(content, options, providers)
        outcome = "refused in the run"
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_TERMINATE)
        session.run_with_ort_values(None, mutant.feeds, run_options)
    except tenon.Error as error:
        if UNFORESEEN.search(str(error)):
            raise
        return outcome
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return "ran"


def work_through(names, progress):
    """In a process of its own, which tells `progress` of each outcome."""
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    faulthandler.disable()
    for name in names:
        mutant = specimens.mutant(name)
        content = mutant.make()
        # Processor time is the same on a busy machine. The other is for a deadlock.
        signal.setitimer(signal.ITIMER_PROF, arguments.hang)
        signal.alarm(10 * arguments.hang)
        print(attempt(mutant, content, arguments.providers.split(",")), file=progress, flush=True)


def describe(name, status, report):
    mutant = specimens.mutant(name)
    content = mutant.make()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    (arguments.keep / f"{name}.onnx").write_bytes(content)
    (arguments.keep / f"{name}.pickle").write_bytes(pickle.dumps(mutant.feeds))
    code = os.waitstatus_to_exitcode(status)
    how = "hangs" if -code in (signal.SIGPROF, signal.SIGALRM) else f"ends with status {code}"
    operators = sorted({node.op_type for node in mutant.nodes()})
    ours = [line for line in report.splitlines() if not FOREIGN_FRAME.match(line)]
    lines = [f"== {name} {how}: {' '.join(operators)}", *mutant.notes, *ours[:8]]
    return "\n   ".join(lines)


def try_batch(names):
    """After a fault, a new process goes on."""
    outcomes = collections.Counter()
    while names:
        with tempfile.TemporaryFile("w+") as progress, tempfile.TemporaryFile("w+") as report:
            if (child := os.fork()) == 0:
                os.dup2(report.fileno(), sys.stderr.fileno())
                try:
                    work_through(names, progress)
                except BaseException:
                    traceback.print_exc(limit=-1)
                    os._exit(1)
                os._exit(0)
            status = os.waitpid(child, 0)[1]
            progress.seek(0)
            report.seek(0)
            done = progress.read().splitlines()
            outcomes.update(done)
            if status != 0:
                print(describe(names[len(done)], status, report.read()), flush=True)
                outcomes["faults"] += 1
            names = names[len(done) + 1 :]
    return outcomes


def parse():
    parser = argparse.ArgumentParser(prog="scripts/mutate", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="MUTANT", help="try only these")
    add("--count", type=int, default=100_000, help="of mutants (default: %(default)s)")
    add("--first", type=int, default=0, help="number to begin with, for other mutants")
    add("--providers", default="cpu", help="separated by commas (default: %(default)s)")
    add("--hang", type=int, default=SECONDS_TO_HANG, help="seconds (default: %(default)s)")
    add("--specimens", type=Path, default=Path("build/specimens"), help="(default: %(default)s)")
    add("--keep", type=Path, default=Path("build/mutants"), help="gets those that find a fault")
    return parser.parse_args()


def main():
    names = arguments.names or list(
        itertools.islice(specimens.names(arguments.first), arguments.count)
    )
    batches = [names[i : i + BATCH] for i in range(0, len(names), BATCH)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = sum(pool.map(try_batch, batches), collections.Counter())
    counts = [f"{count} {outcome}" for outcome, count in sorted(outcomes.items())]
    print(f"{len(names)} mutants of {len(specimens.all)} specimens: {', '.join(counts)}")
    if not arguments.names and outcomes["ran"] < len(names) // 10:
        sys.exit("too few of them ran to have tested the kernels")
    return 1 if outcomes["faults"] else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    arguments = parse()
    specimens = Specimens(arguments.specimens)
    sys.exit(main())
