"""The `tenon` command. test_cli_formats.py has its files, and test_plugin_loading.py its search."""

import re
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from cli_harness import echo_model
from harness import make_model, node, parse
from onnx import helper, numpy_helper

A = np.array([[1, 5, 3], [9, 2, 9]], np.float32)
B = np.array([[1, 1, 1], [0, 0, 0]], np.float32)


@pytest.fixture
def model(cli):
    """total = a + b and scaled = total * w, with a.npy and b.npy beside it."""
    nodes = [
        node("Add", ["a", "b"], ["total"], name="adder"),
        node("Mul", ["total", "w"], ["scaled"], name="scaler"),
    ]
    model = make_model(
        nodes,
        {"a": A, "b": B},
        ["total", "scaled"],
        {"w": np.array([1, 2, 3], np.float32)},
        shapes={"a": ["batch", 3], "b": ["batch", 3]},
    )
    model.producer_name = "hand"
    helper.set_model_props(model, {"licence": "none"})
    np.save(cli.folder / "a.npy", A)
    np.save(cli.folder / "b.npy", B)
    return cli.write("m.onnx", model)


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_run_summarises_each_output(cli, model):
    report = cli.json("run", model, "a.npy", "b.npy", "--values", "4", "--top", "2")
    assert (report["model"], report["providers"], report["saved"]) == (model, ["cpu"], [])
    assert report["inputs"] == [
        {"name": name, "element_type": "float32", "shape": [2, 3], "file": f"{name}.npy"}
        for name in "ab"
    ]
    total, scaled = report["outputs"]
    assert total == {
        "name": "total",
        "element_type": "float32",
        "shape": [2, 3],
        "min": 2,
        "max": 9,
        "mean": pytest.approx(32 / 6),
        "nan_count": 0,
        "values": [2, 6, 4, 9],
        "top": [
            [{"index": 1, "value": 6}, {"index": 2, "value": 4}],
            [{"index": 0, "value": 9}, {"index": 2, "value": 9}],
        ],
    }
    assert scaled["values"] == [2, 12, 12, 9]

    text = cli.text("run", model, "a.npy", "b.npy", "--outputs", "total", "--top", "1")
    assert "Output total  float32[2, 3]" in text
    assert "2, 6, 4, 9, 2, 9\n" in text
    assert ["top", "of", "row", "1", "0", "(9)"] in rows(text)
    assert "scaled" not in text


def test_nan_is_counted_apart_and_json_stays_valid(cli):
    x = np.array([np.nan, -1, np.inf], np.float32)
    np.save(cli.folder / "x.npy", x)
    model = cli.write("m.onnx", echo_model({"x": x}))
    (y,) = cli.json("run", model, "x.npy", "--top", "9")["outputs"]
    assert (y["nan_count"], y["min"], y["max"]) == (1, -1, "Infinity")
    assert [best["index"] for best in y["top"][0]] == [2, 1, 0]


@pytest.mark.parametrize(
    "inputs",
    [
        ["-i", "b=second.npy", "--input", "a=x=1.npy"],
        ["a=both.npz", "b=both.npz"],
        ["input_1.pb", "input_0.pb"],
    ],
)
def test_ways_to_say_which_input_a_file_is(cli, model, inputs):
    np.save(cli.folder / "x=1.npy", A)
    np.save(cli.folder / "second.npy", B)
    np.savez(cli.folder / "both.npz", b=B, a=A, unused=A)
    cli.write("input_0.pb", numpy_helper.from_array(A))
    cli.write("input_1.pb", numpy_helper.from_array(B))
    cli.text("run", model, *inputs, "--outputs", "scaled", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(cli.folder / "y.npy"), (A + B) * [1, 2, 3])


def test_random_inputs_follow_their_flags_and_their_seed(cli):
    arrays = {"x": A, "ids": A.astype(np.int64), "mask": A.astype(np.int64)}
    shapes = {"x": ["n", 3], "ids": None, "mask": ["n", None]}
    model = cli.write("m.onnx", echo_model(arrays, shapes=shapes))
    assert "use --shape" in cli.error("run", model, "--random")

    def draw(*flags):
        cli.text("run", model, "--random", "--shape", "ids=4,50", *flags, "-o", "out.npz")
        with np.load(cli.folder / "out.npz") as saved:
            return list(saved.values())

    x, ids, mask = draw("--dim", "n=100", "--range", "ids=-1,2")
    assert (x.shape, ids.shape, mask.shape) == ((100, 3), (4, 50), (100, 1))
    assert 0 <= x.min() < 0.1 < 0.9 < x.max() <= 1
    assert (set(ids.flat), set(mask.flat)) == ({-1, 0, 1, 2}, {1})
    assert np.array_equal(draw("--dim", "n=100")[0], x)
    assert not np.array_equal(draw("--dim", "n=100", "--seed", "1")[0], x)
    np.save(cli.folder / "x.npy", A)
    assert draw("x.npy")[2].shape == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.npy"], 'no value for input "b" (float32[batch, 3])'),
        (["a.npy", "c=b.npy"], 'no input "c"; its inputs are "a", "b"'),
        (["a.npy", "b=absent.npy"], "cannot read absent.npy"),
        (["a.npy", "wide.npy"], "say which input"),
        (["a.npy", "b=wide.npy"], 'input "b": expected float32[batch, 3], found float32[2, 4]'),
        (["a.npy", "b=double.npy"], 'input "b": expected float32[batch, 3], found float64[2, 3]'),
        (["a.npy", "b=long.npy"], 'dimension "batch" is 2 in input "a" but 5 in input "b"'),
        (["--random", "--outputs", "z"], 'no value "z"; its outputs are "total", "scaled"'),
        (["--random", "--dim", "n=2"], '("batch"), found "n"'),
        (["--random", "--dim", f"batch={2**62}"], "too large"),
        (["--random", "-o", "y.npy"], "can hold one output, not 2"),
        (["--random", "-o", "absent/y.npz"], "cannot write absent/y.npz"),
        (["--random", "-p", "absent"], "libtenon_absent.so"),
    ],
)
def test_a_bad_input_is_a_failure(cli, model, arguments, cause):
    np.save(cli.folder / "wide.npy", np.zeros((2, 4), np.float32))
    np.save(cli.folder / "long.npy", np.zeros((5, 3), np.float32))
    np.save(cli.folder / "double.npy", np.zeros((2, 3)))
    assert cause in cli.error("run", model, *arguments)


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
def test_a_bad_model_is_named_with_what_it_is(cli, model, command):
    whole = (cli.folder / model).read_bytes()
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    with zipfile.ZipFile(cli.folder / "weights.pt", "w") as checkpoint:
        checkpoint.writestr("archive/data.pkl", ".")
    causes = {
        "absent.onnx": "no such file",
        cli.write("nothing.onnx", ""): "empty",
        cli.write("half.onnx", whole[: len(whole) // 2]): "cut short",
        cli.write("pointer.onnx", pointer): "Git LFS",
        "weights.pt": "PyTorch",
    }
    for path, cause in causes.items():
        message = cli.error(command, path, "--json")
        assert path in message
        assert cause in message


def test_an_unknown_operator_can_be_inspected_but_not_run(cli):
    unknown = make_model([node("Teleport", ["a"], ["y"], domain="com.example")], {"a": A})
    unknown.opset_import.append(helper.make_opsetid("com.example", 1))
    cli.write("m.onnx", unknown)
    assert "Teleport" in cli.error("run", "m.onnx", "--random")
    assert cli.json("inspect", "m.onnx")["operators"] == {"com.example.Teleport": 1}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "expected a subcommand"),
        ("walk", "walk"),
        ("run", "MODEL"),
        ("run m.onnx --fast", "--fast"),
        ("run m.onnx --threads two", '--threads: expected a whole number, 0 or more, found "two"'),
        ("run m.onnx --seed 1", "--random"),
        ("run m.onnx --random --dim batch", "SYMBOL=N"),
        ("run m.onnx --random --range a=2,1", "LOW,HIGH"),
        ("run m.onnx --random -o out.txt", "out.txt"),
        ("run m.onnx --random -p cpu:fast", "--providers"),
        ("bench m.onnx --runs 0", "1 or more"),
        ("bench m.onnx --runs 1 --seconds 1", "excludes"),
        ("bench m.onnx --seconds nan", "--seconds"),
    ],
)
def test_wrong_usage_has_its_own_status(cli, model, arguments, cause):
    assert cause in cli.error(*arguments.split(), status=2)


def test_help_and_version(cli):
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", cli.text("--version"))
    overview = cli.text("--help")
    for command in ("run", "bench", "inspect", "providers"):
        assert f"  {command} " in overview
        text = cli.text(command, "--help")
        assert f"Usage: tenon {command}" in text
        assert "--json" in text
        assert "Example" in text


def test_output_that_cannot_be_written_is_a_failure(cli, model):
    with open(cli.folder / "a.npy", "rb") as read_only:
        result = cli.execute("inspect", model, stdout=read_only)
    assert result.returncode == 1
    assert b"cannot write to standard output" in result.stderr


def test_a_failed_save_keeps_the_old_files(cli):
    arrays = {"a": A, "b": A.astype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))}
    model = cli.write("m.onnx", echo_model(arrays))
    (cli.folder / "out").mkdir()
    cli.write("out/a_out.npy", "old")
    assert "NumPy has no bfloat16" in cli.error("run", model, "--random", "-o", "out")
    assert [path.read_text() for path in (cli.folder / "out").iterdir()] == ["old"]


def test_bench(cli, model):
    report = cli.json("bench", model, "a.npy", "--runs", "7", "--threads", "2", "--no-optimize")
    assert (report["runs"], report["threads"]) == (7, 2)
    assert [(x["shape"], x["file"]) for x in report["inputs"]] == [
        ([2, 3], "a.npy"),
        ([2, 3], None),
    ]
    latency = [report["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "max")]
    assert latency[0] > 0
    assert latency == sorted(latency)
    assert report["first_result_ms"] == pytest.approx(report["load_ms"] + report["first_run_ms"])
    assert report["peak_memory_bytes"] > 2**20
    steps = [(step["kind"], step["provider"], step["nodes"]) for step in report["steps"]]
    assert steps == [("Add", "cpu", ["adder"]), ("Mul", "cpu", ["scaler"])]

    together = cli.json("bench", model, "--runs", "50", "--callers", "4")
    assert (together["callers"], together["runs"]) == (4, 50)
    assert 0 < together["runs_per_second"] <= 4 * 1000 / together["latency_ms"]["mean"]

    text = cli.text("bench", model, "--seconds", "0", "--steps")
    for part in ("(5 runs)", "p99", "first result", "peak memory", "adder"):
        assert part in text


def test_bench_varies_a_dimension(cli, tmp_path):
    """The model fails unless the length is 3 or more."""
    model = tmp_path / "third.onnx"
    onnx.save(parse("(float[N] x) => (y) <int64 i = {2}> { y = Gather(x, i) }"), model)
    report = cli.json("bench", model, "--vary", "N=3,9", "--runs", "7", "--callers", "2")
    assert (report["inputs"][0]["shape"], report["runs"]) == ([9], 7)
    assert "Gather" in cli.error("bench", model, "--vary", "N=2,9", "--runs", "8")
    for setting in ("N", "N=3", "N=9,3", "N=-1,3", "3,9"):
        assert "--vary: expected" in cli.error("bench", model, "--vary", setting, status=2)


def test_inspect(cli, model):
    report = cli.json("inspect", model)
    declared = {"type": "float32[batch, 3]", "element_type": "float32", "shape": ["batch", 3]}
    assert report["inputs"] == [{"name": name} | declared for name in "ab"]
    assert [output["name"] for output in report["outputs"]] == ["total", "scaled"]
    assert (report["opsets"], report["operators"]) == ({"ai.onnx": 23}, {"Add": 1, "Mul": 1})
    assert (report["node_count"], report["weight_count"], report["weight_bytes"]) == (2, 3, 12)
    assert (report["producer_name"], report["metadata"]) == ("hand", {"licence": "none"})
    text = rows(cli.text("inspect", model))
    for row in ("producer hand", "a float32[batch, 3]", "licence none", "1 Mul"):
        assert row.split() in text


def test_providers(cli):
    (cpu,) = [report for report in cli.json("providers") if report["name"] == "cpu"]
    assert " ".join(cpu) == "name kind version path available reason devices options shadows"
    assert (cpu["kind"], cpu["available"]) == ("provider", True)
    assert "cpu: available\n" in cli.text("providers")


def test_the_flag_for_providers_wins_over_the_variable(cli, model):
    cli.environment["TENON_PROVIDERS"] = "absent"
    assert "absent" in cli.error("run", model, "--random")
    assert cli.json("run", model, "--random", "-p", "CPUExecutionProvider")["providers"] == ["cpu"]


def test_with_no_plugin_the_folders_searched_are_listed(cli, model, build_dir):
    install = cli.folder.resolve() / "install"
    for file in ("bin/tenon", "lib/libtenon.so"):
        (install / file).parent.mkdir(parents=True)
        shutil.copy(build_dir / file, install / file)
    cli.program = install / "bin/tenon"
    for message in (cli.error("bench", model), cli.text("providers")):
        assert f"{install}/lib/tenon/plugins" in message
    assert cli.json("inspect", model)["node_count"] == 2


@pytest.mark.parametrize("name", ["../up", 'a,b="c"\\{}%s', "\x1b[2J\nOutput\u202e"])
def test_a_name_from_a_model_stays_text(cli, name):
    model = make_model([node("Neg", [name], [f"{name}_out"], name=name)], {name: A})
    helper.set_model_props(model, {name: name})
    cli.write("m.onnx", model)
    for text in (
        cli.text("run", "m.onnx", "--random", "--outputs", f"{name}_out"),
        cli.text("bench", "m.onnx", "-n", "1"),
        cli.text("inspect", "m.onnx"),
        cli.error("run", "m.onnx"),
    ):
        assert all(line.isprintable() for line in text.split("\n"))
    assert cli.json("inspect", "m.onnx")["metadata"] == {name: name}

    report = cli.json("run", "m.onnx", "--random", "-o", "out/")
    assert report["outputs"][0]["name"] == f"{name}_out"
    assert [cli.folder / path for path in report["saved"]] == list((cli.folder / "out").iterdir())
    assert sorted(path.name for path in cli.folder.iterdir()) == ["m.onnx", "out"]


def test_a_name_that_is_not_utf8_is_escaped(cli):
    cli.write("m.onnx", echo_model({"NAME": A}).SerializeToString().replace(b"NAME", b"N\xffME"))
    assert "N\\xffME" in cli.text("run", "m.onnx", "--random")
    assert cli.json("inspect", "m.onnx")["inputs"][0]["name"] == "N\ufffdME"
