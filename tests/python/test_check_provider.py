"""`tenon check-provider`. tests/plugins/faulty_provider.c has a fault for each check to catch."""

import fcntl
import json
import os
import pty
import re
import shlex
import struct
import termios
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import make_model, node
from onnx import helper, numpy_helper

X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
Y = X[::-1] / 4


def write_case(folder, model, inputs, outputs):
    """Values are arrays or protobuf messages."""
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for prefix, values in (("input", inputs), ("output", outputs)):
        for i, value in enumerate(values):
            message = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            (folder / f"test_data_set_0/{prefix}_{i}.pb").write_bytes(message.SerializeToString())


class Kit:
    """Checks the faulty provider on the cases in ./cases."""

    def __init__(self, cli, build_dir):
        self.cli = cli
        self.plugin = build_dir / "tests/plugins/libtenon_faulty.so"
        self.add("add", [node("Add", ["x", "y"], ["z"])], {"x": X, "y": Y}, X + Y)
        self.add("neg", [node("Neg", ["x"], ["z"])], {"x": X}, -X)

    def add(self, name, nodes, feeds, answer):
        folder = self.cli.folder / "cases" / f"test_{name}"
        write_case(folder, make_model(nodes, feeds, ["z"]), feeds.values(), [answer])
        return folder

    def words(self, *arguments, fault="none", rules="none"):
        sources = ["--plugin", self.plugin, "--cases", "cases"]
        return ["check-provider", f"faulty:fault={fault}", *sources, "--rules", rules, *arguments]

    def report(self, *arguments, **choices):
        return report_of(self.cli, *self.words(*arguments, **choices))


def report_of(cli, *words):
    result = cli.execute(*words, "--json")
    assert result.stderr == b""
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["passed"] else 1)
    return report


def results(findings):
    return {finding["name"]: finding["result"] for finding in findings}


def failures(report):
    """The details, by name."""
    findings = report["cases"] + report["rules"]
    return {finding["name"]: finding["detail"] for finding in findings if "command" in finding}


def rules_passed(report):
    return {finding["rule"] for finding in report["rules"] if finding["result"] == "passed"}


@pytest.fixture
def kit(cli, build_dir):
    return Kit(cli, build_dir)


# ---- Cases


@pytest.mark.parametrize(
    ("fault", "result", "detail"),
    [
        ("wrong", "wrong", 'output "z": 12 of 12 differ'),
        ("wrong-if-optimized", "wrong", "with optimisation: "),
        ("fails", "failed", "asked to fail"),
        ("cannot-compile", "failed", "it should have refused"),
        ("crashes", "crashed", "SIGABRT"),
        ("exits", "crashed", "exited with code 0"),
    ],
)
def test_a_bad_case_costs_one_case(kit, fault, result, detail):
    report = kit.report("--jobs", "1", fault=fault)
    assert results(report["cases"]) == {"add": result, "neg": "passed"}
    assert detail in failures(report)["add"]
    assert not report["passed"]


def test_a_case_that_hangs_is_given_up(kit):
    report = kit.report("--jobs", "1", "--timeout", "3", fault="hangs")
    assert results(report["cases"]) == {"add": "hung", "neg": "passed"}


def test_many_processes_report_each_case_once(kit):
    for i in range(6):
        kit.add(f"add{i}", [node("Add", ["x", "y"], ["z"])], {"x": X, "y": X}, X + X)
    counts = kit.report("--jobs", "3", fault="crashes")["case_counts"]
    assert {result: count for result, count in counts.items() if count} == {
        "passed": 1,
        "crashed": 7,
    }


def test_only_the_providers_own_work_passes(kit):
    weight = node("Constant", [], ["w"], value=numpy_helper.from_array(-Y))
    add = node("Add", ["x", "y"], ["z"])
    kit.add("abs", [node("Abs", ["x"], ["z"])], {"x": X}, X)
    kit.add("mixed", [node("Abs", ["x"], ["y"]), add], {"x": X}, X + X)
    kit.add("folded", [weight, node("Abs", ["w"], ["y"]), add], {"x": X}, X + Y)
    kit.add("constant", [node("Constant", [], ["z"], value=numpy_helper.from_array(X))], {}, X)
    kit.cli.environment["TENON_PROVIDERS"] = "cpu"
    report = kit.report()
    assert report["passed"]
    refused = dict.fromkeys(["abs", "mixed", "folded"], "refused")
    assert results(report["cases"]) == refused | {
        "add": "passed",
        "neg": "passed",
        "constant": "skipped",
    }
    assert report["cases"][0]["detail"] == "Abs: it only adds and negates"
    assert results(kit.report("-k", "mixed", fault="wrong")["cases"]) == {"mixed": "wrong"}
    assert results(kit.report("-k", "abs", fault="none:fallback=0")["cases"]) == {"abs": "refused"}


def test_a_provider_that_takes_nothing_fails(kit):
    kit.add("abs", [node("Abs", ["x"], ["z"])], {"x": X}, X)
    result = kit.cli.execute(*kit.words("--operators", "Abs"))
    assert result.returncode == 1
    assert b"it only adds and negates" in result.stdout
    assert result.stdout.endswith(b"faulty does not pass (it took no case)\n")


def test_weights_are_offered_as_constants_too(kit):
    report = kit.report("-k", "add", fault="needs-constant", rules="repeatable")
    assert report["cases"][0]["detail"] == "only with constant weights"
    assert results(report["cases"] + report["rules"]) == {
        "add": "passed",
        "repeatable:add": "passed",
    }


def test_a_case_that_the_reference_misses_is_blamed_on_the_reference_only(kit):
    kit.add("misprint", [node("Neg", ["x"], ["z"])], {"x": X}, X)
    report = kit.report()
    assert (report["passed"], results(report["cases"])["misprint"]) == (True, "skipped")
    report = report_of(kit.cli, "check-provider", "cpu", "--cases", "cases", "--rules", "none")
    assert list(failures(report)) == ["misprint"]


def test_tolerances_come_from_the_case_or_the_command(kit):
    folder = kit.add("rough", [node("Neg", ["x"], ["z"])], {"x": X}, -X * 1.01)
    words = ["check-provider", "cpu", "--cases", folder, "--rules", "none"]
    assert not report_of(kit.cli, *words)["passed"]
    assert report_of(kit.cli, *words, "--rtol", "0.02")["passed"]
    (folder / "data.json").write_text('{"model_name": "rough", "atol": 0.2}')
    assert report_of(kit.cli, *words)["passed"]


def test_every_data_set_counts(kit):
    second = kit.cli.folder / "cases/test_neg/test_data_set_1"
    second.mkdir()
    for name in ("input_0.pb", "output_0.pb"):
        onnx.save_tensor(numpy_helper.from_array(X), second / name)
    assert results(kit.report()["cases"])["neg"] == "skipped"


def test_containers_are_read_and_compared(cli):
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
    sequence = helper.make_sequence_type_proto(tensor)
    scores = {1: np.float32(0.5), -7: np.float32(2)}
    values = {
        "sequence": (sequence, numpy_helper.from_list([X, Y]), numpy_helper.from_list([X, X])),
        "optional": (
            helper.make_optional_type_proto(tensor),
            numpy_helper.from_optional(None),
            numpy_helper.from_optional(X),
        ),
        "map": (
            helper.make_map_type_proto(onnx.TensorProto.INT64, tensor),
            numpy_helper.from_dict(scores),
            numpy_helper.from_dict(scores | {-7: np.float32(3)}),
        ),
    }
    for name, (declared, value, other) in values.items():
        model = make_model([node("Neg", ["x"], ["z"])], {"x": X}, ["z"])
        model.graph.input.append(helper.make_value_info("v", declared))
        model.graph.output.append(helper.make_value_info("v", declared))
        write_case(cli.folder / f"{name}_same", model, [X, value], [-X, value])
        write_case(cli.folder / f"{name}_other", model, [X, value], [-X, other])
    report = report_of(cli, "check-provider", "cpu", "--cases", ".", "--rules", "none")
    assert results(report["cases"]) == {
        f"{name}_{ending}": result
        for name in values
        for ending, result in (("same", "passed"), ("other", "wrong"))
    }


@pytest.mark.parametrize("file", ["model.onnx", "test_data_set_0/output_0.pb"])
def test_a_damaged_case_fails_with_its_cause(kit, file):
    path = kit.cli.folder / "cases/test_add" / file
    path.write_bytes(path.read_bytes()[:-9])
    report = kit.report()
    assert results(report["cases"]) == {"add": "failed", "neg": "passed"}
    assert file in failures(report)["add"]


# ---- Rules

RULE_FAULTS = [
    ("bad-options", "trusts-options", "SIGABRT"),
    ("outputs-outlive", "keeps-output", "after the session was released"),
    ("session-order", "shared-teardown", "after another session was released"),
    ("model-released", "keeps-graph", "were freed|exited"),  # A sanitizer sees it first.
    ("constant-weights", "wrong-if-constant", "differ"),
    ("leaks", "leaks-in-run", "with each run"),
    ("leaks", "leaks-session", "with each session"),
    ("inputs-unchanged", "writes-input", 'input "x"'),
    ("outputs-written", "short-write", "1 of 12 differ"),
    ("output-bounds", "long-write", 'after the end of output "z"'),
    ("unaligned", "aligned-loads", "differ"),
    ("repeatable", "varies", "run 2 differs"),
    ("new-values", "keeps-address", "at another address"),
    ("new-values", "keeps-values", "at the same address"),
    ("changing-shapes", "keeps-shape", r"for float32\[7, 4\]"),
    ("empty-tensors", "no-empty", "a grid cannot be empty"),
    ("bad-shapes", "any-shape", "no error for"),
    ("bad-shapes", "stays-broken", "after the error for"),
    ("concurrent-runs", "shared-scratch", "differ"),
    ("concurrent-sessions", "one-compiler", "the compiler is in use"),
    ("thread-handoff", "thread-context", "this thread has no context"),
]
TABLE_FAULTS = [
    ("table", "no-version", "its version"),
    ("table", "no-device", "no device"),
    ("table", "odd-device", "description"),
    ("table", "no-help", "has no help"),
    ("table", "odd-name", "hard to type"),
    ("table", "opset-0", 'operator "Neg"'),
    ("device-tensors", "no-device-copy", "a copy on the device"),
]
RULES = {rule for rule, _, _ in RULE_FAULTS + TABLE_FAULTS} | {"exports"}


def assert_caught(report, rule, detail):
    assert set(results(report["cases"]).values()) == {"passed"}
    assert not report["passed"]
    for name, found in failures(report).items():
        assert name.startswith(f"{rule}:")
        assert re.search(detail, found), found


@pytest.mark.parametrize(("rule", "fault", "detail"), RULE_FAULTS)
def test_a_rule_catches_its_fault(kit, rule, fault, detail):
    assert_caught(kit.report(fault=fault, rules=rule), rule, detail)


@pytest.mark.parametrize(("rule", "fault", "detail"), TABLE_FAULTS)
def test_a_rule_catches_its_fault_in_the_table(kit, rule, fault, detail):
    kit.cli.environment["FAULTY_TABLE"] = fault
    assert_caught(kit.report("-k", "neg", fault="none:device=1", rules=rule), rule, detail)


def test_a_second_export_is_caught(kit):
    kit.plugin = kit.plugin.parent / "exposed" / kit.plugin.name
    assert_caught(kit.report(rules="exports"), "exports", "faulty_leak")


def test_without_a_fault_every_rule_passes_and_each_has_a_fault_above(kit):
    report = kit.report(fault="none:device=1", rules="*")
    assert failures(report) == {}
    assert rules_passed(report) == {finding["rule"] for finding in report["rules"]} == RULES


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs/check-provider.md").read_text()
    section = page.partition("## Rules")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `([a-z-]+)`", section, re.MULTILINE)) == RULES


# ---- Real providers, on ONNX's cases


def test_the_cpu_provider_passes_on_every_kind_of_value(cli):
    patterns = "*sequence*,optional_*,string_*,cast_*4*,bernoulli,training_dropout,gradient_of_add"
    report = report_of(cli, "check-provider", "cpu", "-k", patterns + ",Conv2d,matmul_2d")
    assert failures(report) == {}
    found = results(report["cases"])
    assert found["bernoulli"] == found["training_dropout"] == "skipped"
    for name in ("sequence_insert_at_back", "string_split_basic", "cast_FLOAT_to_INT4", "Conv2d"):
        assert found[name] == "passed"
    assert found["optional_has_element_empty_optional_input"] == "passed"
    assert rules_passed(report) == RULES - {"device-tensors"}


def test_the_simulated_device_passes(cli, build_dir):
    plugin = build_dir / "tests/plugins/libtenon_simulated.so"
    cases = "add_bcast,matmul_2d,nonzero_example,reshape_one_dim,if,sequence_insert_at_back"
    report = report_of(cli, "check-provider", "simulated", "--plugin", plugin, "-k", cases)
    assert failures(report) == {}
    assert rules_passed(report) == RULES


# ---- The command


def test_the_summary_groups_by_operator_and_its_command_repeats_a_failure(kit):
    kit.add("add it's", [node("Add", ["x", "y"], ["z"])], {"x": X, "y": X}, X + X)
    kit.add("add_int", [node("Add", ["x", "x"], ["z"])], {"x": np.int32([1])}, np.int32([2]))
    result = kit.cli.execute(*kit.words("-k", "add?*,neg", fault="crashes"))
    assert (result.returncode, result.stderr) == (1, b"")
    text = result.stdout.decode()
    assert re.search(r"^  Add +1 refused, 1 crashed +Add: it needs float32$", text, re.MULTILINE)
    assert "\n  last words\n" in text
    program, *words = shlex.split(re.search(r"To repeat .*:\n(.*)", text)[1])
    assert program == "tenon"
    assert results(report_of(kit.cli, *words)["cases"]) == {"add it's": "crashed"}


def test_a_plugins_words_cannot_drive_the_terminal(kit):
    text = kit.cli.execute(*kit.words("--verbose", fault="fails")).stdout
    assert b"\\x1b[31masked" in text
    assert b"\x1b" not in text


def test_expected_failures_must_happen(kit):
    def outcome(lines, *arguments, **choices):
        file = kit.cli.write("known.txt", lines)
        report = kit.report("--expected-failures", file, *arguments, **choices)
        return report["passed"], report["stale"]

    assert outcome("# Known\n\n  a*  # It subtracts.\r\n", fault="wrong") == (True, [])
    assert outcome("add\nneg\n", fault="wrong") == (False, ["neg"])
    assert outcome("add\n", "-k", "neg", fault="wrong") == (True, [])
    assert outcome("repeatable:neg", fault="varies", rules="repeatable") == (True, [])
    assert outcome("*", fault="varies", rules="repeatable") == (False, [])
    file = kit.cli.write("known.txt", "renamed")
    words = ["check-provider", "cpu", "--cases", "cases/test_neg", "--expected-failures", file]
    assert report_of(kit.cli, *words)["stale"] == ["renamed"]


def test_mistakes_are_named(kit):
    cli = kit.cli
    assert "cpu" in cli.error("check-provider", "cpuu")
    assert "level" in cli.error(*kit.words(fault="none:lever=1"))
    assert "empty-tensors" in cli.error(*kit.words(rules="empty"), status=2)
    assert "one provider" in cli.error("check-provider", "cpu,faulty", "--plugin", kit.plugin)
    assert 'no case is named "sub"' in cli.error(*kit.words("-k", "add,sub"))
    assert 'operator "Sub"' in cli.error(*kit.words("--operators", "Sub"))
    assert "cannot read absent" in cli.error(*kit.words("--cases", "absent"))
    assert "cannot read absent" in cli.error(*kit.words("--expected-failures", "absent"))
    (cli.folder / "empty").mkdir()
    assert "no case in empty" in cli.error("check-provider", "cpu", "--cases", "empty")
    cli.environment["FAULTY_TABLE"] = "crashes"
    assert "SIGABRT" in cli.error(*kit.words())


def on_a_terminal(kit, columns):
    """What goes to standard error."""
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    words = kit.words("--jobs", "1", rules="repeatable")
    result = kit.cli.execute(*words, stderr=terminal)
    assert (result.returncode, b"\x1b" in result.stdout) == (0, False)
    os.write(terminal, b"END")
    written = b""
    while not written.endswith(b"END"):
        written += os.read(master, 4096)
    os.close(terminal)
    os.close(master)
    return written.decode().removesuffix("END")


@pytest.mark.parametrize("columns", [80, 40, 5])
def test_a_terminal_gets_a_progress_bar_that_fits_and_is_cleared(kit, columns):
    kit.add("x\x1b" + "long" * 30, [node("Neg", ["x"], ["z"])], {"x": X}, -X)
    kit.cli.environment["TERM"] = "xterm"
    written = on_a_terminal(kit, columns)
    assert re.fullmatch(r"(\r[ -~]*\x1b\[K)+", written)
    lines = re.findall(r"\r(.*?)\x1b", written)
    assert max(map(len, lines)) == columns - 1
    assert lines[-1] == ""
    if columns == 80:
        assert re.fullmatch(r"cases \[#{5} {11}\] 1/3 33% \d+:\d\d left  neg", lines[1])
        assert any(re.fullmatch(r"rules .* 1/2 50% .*  repeatable:neg", line) for line in lines)


def test_a_dumb_terminal_gets_no_progress_bar(kit):
    kit.cli.environment["TERM"] = "dumb"
    assert on_a_terminal(kit, 80) == ""
