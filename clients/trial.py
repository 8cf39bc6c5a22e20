"""What a client is, and how its runs on ONNX Runtime and on Tenon are judged."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.race import relative_error
from benchmarks.store import Store, WorkloadError

PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Launch:
    """A program that prints its answer on one line, and after it the numbers behind the answer."""

    command: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)

    def with_variables(self, **more: str) -> "Launch":
        return Launch(self.command, {**self.variables, **more})


# Points a program at the Tenon of a build tree.
Way = Callable[[Launch, Path], Launch]


def by_exec(launch: Launch, build: Path) -> Launch:
    return Launch([build / "bin/tenon", "exec", "--", *launch.command], launch.variables)


def by_library_path(launch: Launch, build: Path) -> Launch:
    return launch.with_variables(LD_LIBRARY_PATH=str(build / "lib/tenon/compat"))


def by_java_property(launch: Launch, build: Path) -> Launch:
    java, *arguments = launch.command
    # The binding's JNI library then asks for this SONAME.
    library = build / "lib/tenon/compat/libonnxruntime.so.1.17.0"
    setting = f"-Donnxruntime.native.onnxruntime.path={library}"
    return Launch([java, setting, *arguments], launch.variables)


@dataclass(frozen=True)
class Client:
    name: str
    prepare: Callable[[Store], Launch]  # Fetches and builds it, for ONNX Runtime.
    expected: str  # A pattern found in any sensible answer, so that agreeing on nonsense fails.
    way: Way = by_exec
    provider: str = "cpu"
    tolerance: float = 1e-4  # For the relative L2 error of the numbers.


@dataclass(frozen=True)
class Outcome:
    answer: str
    numbers: NDArray[np.float64]
    log: str

    def nodes_taken_by(self, provider: str) -> int:
        """Only Tenon writes these lines, one for each session."""
        sessions = re.findall(r"^tenon: info: .*session: .*$", self.log, re.MULTILINE)
        return sum(map(int, re.findall(rf"\b{provider} took (\d+) node", "\n".join(sessions))))


@dataclass
class Verdict:
    problem: str | None = None
    answer: str = ""
    error: float = 0
    node_count: int = 0  # That the client's provider took, by Tenon's log.


class ProgramError(Exception):
    """A client did not run to its end."""


def run(launch: Launch) -> Outcome:
    inherited = {name: text for name, text in os.environ.items() if name != "TENON_PROVIDERS"}
    variables = {**inherited, "TENON_LOG": "info", **launch.variables}
    try:
        done = subprocess.run(
            launch.command,
            env=variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode != 0:
            raise ProgramError(f"it ended with {done.returncode}: {done.stderr[-2000:]}")
        answer, _, numbers = done.stdout.partition("\n")
        return Outcome(answer, np.array(numbers.split(), np.float64), done.stderr)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise ProgramError(error) from None


def judge(client: Client, store: Store, build: Path) -> Verdict:
    launch = client.prepare(store)
    try:
        theirs = run(launch)
    except ProgramError as error:
        raise WorkloadError(f"{client.name} fails on ONNX Runtime: {error}") from None
    if "tenon: " in theirs.log or theirs.numbers.size == 0:
        raise WorkloadError(f"{client.name} gave no numbers from ONNX Runtime itself")
    if client.provider != "cpu":
        launch = launch.with_variables(TENON_PROVIDERS=client.provider)
    try:
        ours = run(client.way(launch, build))
    except ProgramError as error:
        return Verdict(str(error))

    difference = relative_error(ours.numbers, theirs.numbers)
    verdict = Verdict(None, ours.answer, difference, ours.nodes_taken_by(client.provider))
    if verdict.node_count == 0:
        verdict.problem = f"Tenon's {client.provider} took no node"
    elif ours.answer != theirs.answer:
        verdict.problem = f"ONNX Runtime answers {theirs.answer!r}"
    elif not re.search(client.expected, ours.answer):
        verdict.problem = f"expected an answer with {client.expected!r}"
    elif not difference <= client.tolerance:
        verdict.problem = "the numbers differ"
    return verdict
