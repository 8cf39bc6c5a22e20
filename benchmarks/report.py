"""Writes results as a table or as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from statistics import geometric_mean

from benchmarks.machine import Machine
from benchmarks.race import CACHED, REFERENCE, WRAPPED, Comparison, Result, Settings, advantages
from benchmarks.suite import VISION_AND_ENCODERS

TIMING_HEADINGS = ["median ms", "rounds, ms", "speed", "first result ms", "peak MiB"]
MOST_SHOWN = 4  # Of a model's inputs, and of its outputs' errors.


def _versions(comparisons: Sequence[Comparison]) -> dict[str, str]:
    return {r.engine: r.version for each in comparisons for r in each.results if r.version}


def _timing_cells(result: Result) -> list[str]:
    if result.median_ms is None:
        return ["-"] * len(TIMING_HEADINGS)
    return [
        f"{result.median_ms:.3f}",
        f"{min(result.round_medians_ms):.2f}-{max(result.round_medians_ms):.2f}",
        f"{result.speed:.2f}x",
        f"{result.first_result_ms:.0f}",
        f"{result.peak_mib:.0f}",
    ]


def _verdict(result: Result) -> str:
    worst = sorted(result.errors, key=result.errors.__getitem__, reverse=True)[:MOST_SHOWN]
    errors = ", ".join(
        f"{name} {error:.1e}" for name, error in result.errors.items() if name in worst
    )
    return "; ".join(filter(None, [errors, result.problem]))


def _table(comparison: Comparison) -> list[str]:
    timed = any(result.median_ms is not None for result in comparison.results)
    rows = [["engine", *(TIMING_HEADINGS if timed else []), "error"]]
    rows += (
        [result.engine, *(_timing_cells(result) if timed else []), _verdict(result)]
        for result in comparison.results
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shapes = [f"{name} {list(shape)}" for name, shape in comparison.input_shapes.items()]
    inputs = ", ".join(shapes if len(shapes) <= MOST_SHOWN else [*shapes[:MOST_SHOWN], "..."])
    lines = ["", f"{comparison.model}: {inputs}"]
    for engine, *figures, verdict in rows:
        cells = [engine.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), verdict]
        lines.append("  " + "  ".join(cells))
    lines += (
        f"  {result.engine} keeps {result.speed_kept:.1%} of {WRAPPED[result.engine]}'s speed."
        for result in comparison.results
        if result.speed_kept
    )
    lines += (
        f"  {result.engine}: {result.runs_per_second:.1f} runs a second, p99 {result.p99_ms:.1f} ms"
        for result in comparison.results
        if result.p99_ms
    )
    return lines


def _summary(comparisons: Sequence[Comparison]) -> list[str]:
    large = [each for each in comparisons if each.model in VISION_AND_ENCODERS]
    lines = []
    for title, figure, engine, models in [
        ("run time", "median_ms", "tenon", comparisons),
        ("first result", "first_result_ms", "tenon", large),
        ("first result with a cache", "first_result_ms", CACHED, large),
        ("peak memory", "peak_mib", "tenon", large),
    ]:
        if len(ratios := advantages(models, figure, engine)) > 1:
            worst = min(ratios, key=ratios.__getitem__)
            lines.append(
                f"  {title}: {geometric_mean(ratios.values()):.2f}x over {len(ratios)} models; "
                f"least for {worst}, {ratios[worst]:.2f}x"
            )
    return (
        ["", "The better peer's figure over Tenon's, as a geometric mean", *lines] if lines else []
    )


def as_text(machine: Machine, settings: Settings, comparisons: Sequence[Comparison]) -> str:
    versions = [f"{engine} {version}" for engine, version in _versions(comparisons).items()]
    overrides = [f"{name}={value}" for name, value in machine.tenon_settings.items()]
    lines = [
        f"{machine.processor} ({' '.join([machine.architecture, *machine.features])}), "
        f"{machine.cores} cores, {machine.cpus} CPUs, load {machine.load} at the start",
        ", ".join([*versions, f"Python {machine.python}", *overrides]),
        f"Threads: {settings.threads}. Speed and error (relative L2, at most "
        f"{settings.tolerance:g}) are against {REFERENCE}; a quantised model's error is "
        "against its float32 original.",
    ]
    for comparison in comparisons:
        lines += _table(comparison)
    return "\n".join(lines + _summary(comparisons))


def as_json(machine: Machine, settings: Settings, comparisons: Sequence[Comparison]) -> str:
    entries = [asdict(comparison) for comparison in comparisons]
    for result in (result for entry in entries for result in entry["results"]):
        # JSON has no infinity.
        result["errors"] = {k: e if math.isfinite(e) else None for k, e in result["errors"].items()}
    document = {"machine": asdict(machine), "settings": asdict(settings), "comparisons": entries}
    return json.dumps(document, indent=2, allow_nan=False)
