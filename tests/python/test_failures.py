"""Memory that runs out, a disk that fills, a kill during a write, and files that change."""

import contextlib
import os
import resource
import signal
import subprocess
from pathlib import Path

import child
import numpy as np
import onnx
import pytest
import small_networks
from harness import assert_same, make_model, node, parse, random_array
from onnx import numpy_helper
from random_graphs.graph import EFFORT

import tenon

MIB = 1 << 20
CONTROL = """(float[n, 3] x, string[2] s) => (y, t, places) {
    n = Size(x) a = local.F(x) shape = Shape(x) b = Reshape(a, shape) places = NonZero(b)
    last, all = Loop<body = g (i, c, v) => (c, w, e) { w = Add(v, x) e = Neg(v) }>(n, "", b)
    parts = SplitToSequence(all) y = ConcatFromSequence<axis = 0>(parts) t = StringConcat(s, s)
    } <domain: "local", opset_import: ["": 23]> F (p) => (q) { q = Mish(p) }"""


def with_default_inputs(model, rng):
    for value in model.graph.input:
        declared = value.type.tensor_type
        shape = [dim.dim_value or 4 for dim in declared.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        array = np.ones(shape, dtype) if dtype.kind == "i" else random_array(rng, shape, dtype)
        model.graph.initializer.append(numpy_helper.from_array(array, value.name))
    return model


@pytest.mark.parametrize("name", ["control", "residual_network", "bert"])
@pytest.mark.parametrize("writes", [False, True], ids=["", "with a cache and a trace"])
def test_any_allocation_may_fail(tmp_path, build_dir, rng, name, writes):
    """A sample of them, unless TENON_RANDOM_EFFORT is 100 or more."""
    model = parse(CONTROL) if name == "control" else getattr(small_networks, name)()
    onnx.save(with_default_inputs(model, rng), tmp_path / "model.onnx")
    variables = {"TENON_CACHE": "cache", "TENON_PROFILE": "trace.json"} if writes else {}
    stride = 1 if EFFORT >= 100 else 211 if "libasan" in os.environ.get("LD_PRELOAD", "") else 53
    result = subprocess.run(
        [build_dir / "tests/fail_allocations", "model.onnx", str(stride)],
        cwd=tmp_path,
        env=os.environ | variables | {"ASAN_OPTIONS": "detect_leaks=1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    count, errors = map(int, result.stdout.split())
    assert errors > count // stride > 10


@pytest.fixture
def weighty(tmp_path, rng):
    """Gives the answer to x = [1, 1, ...]."""
    w = random_array(rng, [512, 512])
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": w[0]}, constants={"w": w})
    onnx.save(model, tmp_path / "model.onnx")
    return w.sum(axis=0)


@pytest.mark.parametrize("ending", ["full", "killed"])
@pytest.mark.parametrize("what", ["cache", "model", "model and data"])
def test_a_write_that_cannot_finish_leaves_what_was_there(tmp_path, weighty, what, ending):
    (out := tmp_path / "out").mkdir()
    (out / "saved.onnx").write_text("old")
    program = """
        import resource, signal, sys, tenon
        what, ending = sys.argv[1:]
        options = tenon.SessionOptions()
        if what == "cache":
            options.add_session_config_entry("tenon.cache", "out")
        else:
            options.optimized_model_filepath = "out/saved.onnx"
        if what == "model and data":
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "saved.data")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if ending == "killed" else signal.SIG_IGN)
        tenon.InferenceSession("model.onnx", options)
    """
    process = child.start(tmp_path, program, what, ending)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == -signal.SIGXFSZ if ending == "killed" else "too large" in errors
    left = {path.name: path.read_text() for path in out.rglob("*") if path.is_file()}
    if not has_nameless_files(out):
        left = {name: text for name, text in left.items() if not name.endswith(".part")}
    assert left == {"saved.onnx": "old"}


def has_nameless_files(folder):
    with contextlib.suppress(OSError):
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
        return True
    return False


FILL = parse("(int64[1] n) => (y) { y = ConstantOfShape(n) }")


def test_the_command_line_keeps_the_old_file_on_a_full_disk(cli):
    command = ["run", cli.write("m.onnx", FILL), cli.write("n.json", f"[{MIB}]")]
    result = cli.execute(
        *command,
        "-o",
        cli.write("y.npy", "old"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)),
    )
    assert (result.returncode, result.stderr) == (1, b"tenon: cannot write y.npy: File too large\n")
    assert sorted(path.name for path in cli.folder.iterdir()) == ["m.onnx", "n.json", "y.npy"]
    assert (cli.folder / "y.npy").read_text() == "old"


def test_the_command_line_is_killed_while_it_saves(cli):
    (out := cli.folder / "out").mkdir()
    command = ["run", cli.write("m.onnx", FILL), cli.write("n.json", f"[{4 * MIB}]")]
    command += ["-o", cli.write("out/y.npy", "old")]
    with subprocess.Popen([cli.program, *command], cwd=cli.folder, stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with contextlib.suppress(OSError):
                if any(out in x.readlink().parents for x in Path(f"/proc/{run.pid}/fd").iterdir()):
                    run.kill()
    # The kill may come too late, but no file is ever in part.
    files = out.iterdir() if has_nameless_files(out) else [out / "y.npy"]
    assert {path.stat().st_size for path in files} <= {len("old"), 128 + 16 * MIB}


def test_a_session_outlives_its_file_and_its_cache(tmp_path, weighty):
    options = tenon.SessionOptions()
    options.add_session_config_entry("tenon.cache", str(tmp_path / "cache"))
    path = tmp_path / "model.onnx"
    sessions = [tenon.InferenceSession(path, given) for given in (None, options, options)]
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    (entry,) = tmp_path.glob("cache/tenon-weights/*")
    entry.unlink()
    for session in sessions:
        assert_same(session.run(None, {"x": np.ones(512, np.float32)})[0], weighty, atol=1e-3)


def test_a_file_that_is_overwritten_while_it_loads_is_an_error(tmp_path, rng):
    w = random_array(rng, [512])
    nodes = [node("Vandal", ["x"], ["v"], domain="test"), node("Mul", ["v", "w"], ["y"])]
    onnx.save(make_model(nodes, {"x": w}, constants={"w": w}), path := tmp_path / "model.onnx")
    os.utime(path, (0, 0))

    class Vandal:
        """The session asks for its signature between reading the graph and reading the weights."""

        def __call__(self, x):
            return x

        @property
        def __signature__(self):
            path.write_bytes(bytes(path.stat().st_size))

    options = tenon.SessionOptions()
    options.register_operator(Vandal(), domain="test", op_type="Vandal")
    with pytest.raises(tenon.Error, match="written to since it was opened"):
        tenon.InferenceSession(path, options)
