"""The limits in SECURITY.md: what lies within each works, and what lies beyond is refused."""

import shutil
import threading
from pathlib import Path

import child
import numpy as np
import onnx
import pytest
from harness import assert_same, make_model, make_session, node, parse, step_names
from onnx import helper, numpy_helper

import tenon

X = np.float32([1, -2])
MIB = 1 << 20


def load(model, limit=None, **options):
    settings = tenon.SessionOptions(**options)
    if limit is not None:
        settings.add_session_config_entry("tenon.memory_limit", str(limit))
    content = model if isinstance(model, bytes) else model.SerializeToString()
    return tenon.InferenceSession(content, settings)


def refuses(model, message, **options):
    with pytest.raises(tenon.Error, match=message):
        load(model, **options)


def field(number, payload):
    """A message or text, as protobuf writes it. Python's own writer nests only so far."""
    varint = lambda n: bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)  # noqa: E731
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def with_more_graph(model, content):
    return model.SerializeToString() + field(7, content)


NEG = parse("(float[2] x) => (y) { y = Neg(x) }")


def on_a_small_stack(work):
    results = []
    threading.stack_size(4 * MIB if "libasan" in Path("/proc/self/maps").read_text() else MIB // 2)
    try:
        (thread := threading.Thread(target=lambda: results.append(work()))).start()
    finally:
        threading.stack_size(0)
    thread.join()
    return results[0]


# ---- The file ----


def test_size(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(NEG.SerializeToString())
    with path.open("ab") as file:
        file.truncate(2**31)
    with pytest.raises(tenon.Error, match="2147483648 bytes; a model of over 2 GiB"):
        tenon.InferenceSession(path)


def test_nodes():
    refuses(with_more_graph(NEG, field(1, b"") * 2**20), "at most 1048576 nodes")


def test_messages(build_dir):
    if "sanitize" in build_dir.name:
        pytest.skip("it takes minutes to count that far")
    refuses(with_more_graph(NEG, field(13, b"") * 2**24), "at most 16777216 attributes, tensors")


def test_opsets():
    model = onnx.ModelProto.FromString(NEG.SerializeToString())
    model.opset_import.extend(helper.make_opsetid(str(i), 1) for i in range(1022))
    load(model)
    model.opset_import.add(domain="one more")
    refuses(model, "at most 1024 opset imports, found 1025")


def test_attributes():
    model = make_model([node("Neg", ["x"], ["y"], **{f"a{i}": i for i in range(1025)})], {"x": X})
    refuses(model, "at most 1024 attributes, found 1025")
    model = make_model([node("Neg", ["x"], ["y"], bodies=[onnx.GraphProto()] * 1025)], {"x": X})
    refuses(model, "at most 1024 attributes, found 1025")


def nested_ifs(depth):
    output = lambda name: field(12, field(1, name))  # noqa: E731
    leaf = field(1, node("Neg", ["x"], ["r"]).SerializeToString()) + output(b"r")
    branch = lambda name, graph: field(5, field(1, name) + b"\xa0\1\5" + field(6, graph))  # noqa: E731
    graph = leaf
    for _ in range(depth - 1):
        chooser = node("If", ["c"], ["r"]).SerializeToString()
        chooser += branch(b"then_branch", graph) + branch(b"else_branch", leaf)
        graph = field(1, chooser) + output(b"r")
    return with_more_graph(parse("(float[2] x, bool c) => () {}"), graph)


def test_nesting_of_graphs():
    (y,) = on_a_small_stack(lambda: load(nested_ifs(30)).run(None, {"x": X, "c": np.array(True)}))
    assert_same(y, -X)
    refuses(nested_ifs(31), "graphs nested at most 30 deep")


def test_nesting_of_types():
    def with_input(depth):
        kind = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1]).SerializeToString()
        for _ in range(depth - 1):
            kind = field(4, field(1, kind))
        return with_more_graph(NEG, field(11, field(1, b"s") + field(2, kind)))

    assert load(with_input(8)).get_inputs()[1].type.count("seq(") == 7
    refuses(with_input(9), "types nested at most 8 deep")
    refuses(with_input(5000), "types nested at most 8 deep")


def test_a_tensor_cannot_name_a_range_of_memory():
    """The importer marks ranges of the file with that field."""
    tensor = onnx.TensorProto(dims=[2], data_type=1, segment={"begin": 2**40, "end": 2**40 + 8})
    model = parse("(float[2] x) => (y) { y = local.F() }")
    model.functions.append(function("F", [], [node("Constant", [], ["q"], value=tensor)]))
    refuses(model, "segments are not supported")


def test_a_model_names_no_library(tmp_path, build_dir):
    shutil.copy(build_dir / "tests/plugins/libtenon_ops_sample.so", tmp_path)
    path = str(tmp_path / "libtenon_ops_sample.so")
    nodes = [node("Op", ["x"], [f"y{i}"], domain=name) for i, name in enumerate(["sample", path])]
    model = make_model(nodes, {"x": X}, ["y0", "y1"])
    helper.set_model_props(model, {"custom_op_library": path})
    onnx.save(model, tmp_path / "model.onnx")
    program = """
        import os, tenon
        try:
            tenon.InferenceSession("model.onnx")
        except tenon.Error as error:
            print("unknown operators" in str(error), os.getcwd() in open("/proc/self/maps").read())
    """
    assert child.run(tmp_path, program) == "True False"


# ---- Functions ----


def function(name, inputs, nodes, **more):
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["q"], nodes, opsets, **more)


def calls(depth, innermost, width=1, name=""):
    """F0 calls F1 `width` times, and so on."""
    model = parse("(float[2] x) => (y) { y = local.F0(x) }")
    names = ["p", *(f"t{i}" for i in range(width - 1)), "q"]
    for level in range(depth - 1):
        callee = f"F{level + 1}"
        nodes = [node(callee, [a], [b], name, domain="local") for a, b in zip(names, names[1:])]  # noqa: B905, RUF007
        model.functions.append(function(f"F{level}", ["p"], nodes))
    model.functions.append(function(f"F{depth - 1}", ["p"], innermost))
    return model


def test_depth_of_calls():
    neg = [node("Neg", ["p"], ["q"])]
    assert_same(on_a_small_stack(lambda: load(calls(100, neg)).run(None, {"x": X}))[0], -X)
    refuses(calls(101, neg), "more than 100 deep")


def test_bytes_that_functions_expand_to():
    wordy = [node("Neg", ["p"], ["q"], doc_string="a" * MIB)]
    assert_same(load(calls(8, wordy, width=2)).run(None, {"x": X})[0], X)
    refuses(calls(10, wordy, width=2), "expand to more than 256 MiB")


def test_bytes_of_an_attribute_that_is_handed_down():
    reference = helper.make_attribute_ref("value_string", onnx.AttributeProto.STRING)
    nodes = [node("Constant", [], [f"c{i}"]) for i in range(300)] + [node("Neg", ["p"], ["q"])]
    for constant in nodes[:-1]:
        constant.attribute.append(reference)
    model = calls(1, nodes)
    model.graph.node[0].attribute.append(helper.make_attribute("value_string", "a" * MIB))
    refuses(model, "expand to more than 256 MiB")


def test_a_long_name_is_not_repeated_in_all_that_a_call_holds():
    session = load(calls(4, [node("Softmax", ["p"], ["q"])], width=2, name="n" * 100_000))
    assert max(len(name) for step in session.steps() for name in step.nodes) < 1000


# ---- Tensors ----


def test_rank():
    session = load(parse("(int64[n] shape) => (y) { y = ConstantOfShape(shape) }"))
    assert session.run(None, {"shape": [1] * 64})[0].shape == (1,) * 64
    with pytest.raises(tenon.Error, match="rank of at most 64, found 65"):
        session.run(None, {"shape": [1] * 65})
    refuses(parse(f"(float{[1] * 65} x) => (y) {{ y = Neg(x) }}"), "rank of at most 64, found 65")


@pytest.mark.parametrize("shape", [[2**32, 2**32], [2**62, 4, 0], [2**63 - 1]])
def test_sizes_do_not_wrap_around(shape):
    session = load(parse("(int64[n] shape) => (y) { y = ConstantOfShape(shape) }"))
    with pytest.raises(tenon.Error, match=r"at most 2\^55 elements"):
        session.run(None, {"shape": shape})


def test_a_long_step_can_be_terminated():
    """Left alone, it would take a day."""
    model = parse("""(float[1, 1, 4, 4] x, float[1, 4] r, int64[1] i) => (y) {
        y = RoiAlign<output_height = 2000, output_width = 2000, sampling_ratio = 1024>(x, r, i)}""")
    feeds = {"x": np.ones((1, 1, 4, 4), np.float32), "r": [[0, 0, 3, 3]], "i": [0]}
    for threads in (1, 2):
        options = tenon.RunOptions()
        threading.Timer(0.3, setattr, (options, "terminate", True)).start()
        with pytest.raises(tenon.Error, match="terminated by its caller"):
            make_session(model, threads=threads).run(None, feeds, options)
    model.graph.node[0].attribute[2].i += 1
    refuses(model, '"sampling_ratio": expected at most 1024, found 1025')


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_a_tensor_without_elements_takes_no_time_however_vast(op):
    x = np.empty((1, 2, 2**50, 0), np.float32)
    (y,) = load(make_model([node(op, ["x"], ["y"])], {"x": x})).run(None, {"x": x})
    assert y.shape == (1, 2, 1, 1)


# ---- Folding ----


def doubling(op, first, times, **attributes):
    nodes = [node(op, [f"v{i}", f"v{i}"], [f"v{i + 1}"], **attributes) for i in range(times)]
    return make_model(nodes, {}, constants={"v0": first})


def test_folding_stops_before_it_has_doubled_too_often():
    assert step_names(doubling("Concat", X, 10, axis=0)) == []
    assert 15 < len(step_names(doubling("Concat", X, 40, axis=0))) < 20
    assert 10 < len(step_names(doubling("StringConcat", np.array(["ab"], object), 40))) < 20


def test_folding_gives_up_on_a_result_whose_size_shows_only_in_the_run(tmp_path):
    model = parse("() => (y) <float a = {0}, float b = {2e9}, float c = {1}> {y = Range(a, b, c)}")
    onnx.save(model, tmp_path / "model.onnx")
    program = """
        import tenon
        print([step.name for step in tenon.InferenceSession("model.onnx").steps()])
        print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) < 1_000_000)
    """
    assert child.run(tmp_path, program) == "['Range']\nTrue"


# ---- The memory limit ----

EXCEEDED = "out of memory: .*the session's memory limit is 4194304 bytes"
FILL = parse("(int64[1] n) => (y) { y = ConstantOfShape<value = float[1] {3}>(n) }")


def test_a_run_beyond_the_limit_fails_and_spoils_nothing():
    session = load(FILL, limit=4)
    with pytest.raises(tenon.Error, match=EXCEEDED):
        session.run(None, {"n": [MIB + 1]})
    # Outputs are the caller's, and count no longer.
    kept = [session.run(None, {"n": [MIB // 2]})[0] for _ in range(10)]
    assert_same(np.unique(kept), np.float32([3]))


def test_weights_count():
    weights = {name: np.ones(MIB // 2, np.float32) * i for i, name in enumerate("abc")}
    model = make_model([node("Max", ["x", *weights], ["y"])], {"x": X[:1]}, constants=weights)
    refuses(model, EXCEEDED, limit=4)
    load(model, limit=7)


def test_a_graph_counts_while_it_is_read():
    refuses(with_more_graph(NEG, field(13, b"") * 100_000), EXCEEDED, limit=4)


def test_a_name_counts_wherever_it_is_repeated():
    name = "n" * 100_000
    readers = [node("LeakyRelu", ["short"], [f"y{i}"], alpha=i / 7) for i in range(20)]
    nodes = [node("Identity", [name], ["short"]), *readers]
    refuses(make_model(nodes, {name: X}, [x.output[0] for x in readers]), EXCEEDED, limit=4)


def test_a_sparse_weight_counts_as_it_is_when_dense():
    model = parse("() => (y) { y = Neg(w) }")
    values, places = numpy_helper.from_array(X, "w"), numpy_helper.from_array(np.array([0, 1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2 * MIB]))
    refuses(model, EXCEEDED, limit=4)
    model.graph.sparse_initializer[0].dims[0] = 2**29 + 1
    refuses(model, "at most 2147483648 bytes when dense")


@pytest.mark.parametrize(
    ("x", "step"),
    [
        (X, "next = Concat<axis = 0>(v, v) each = Identity(i)"),
        (np.array(["a", "b"], object), "next = StringConcat(v, v) each = Identity(i)"),
        (X, "next = Identity(v) each = Neg(v)"),
    ],
    ids=["numbers", "strings", "scanned"],
)
@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_a_loop_that_grows_for_ever_ends_at_the_limit(x, step, mode):
    body = f"body = b (i, c, v) => (c, next, each) {{ {step} }}"
    model = parse(f"""({"float" if x is X else "string"}[2] x, int64 n, int64 m) => (a, b, c, d) {{
        a, b = Loop<{body}>(n, "", x) c, d = Loop<{body}>(m, "", x) }}""")
    session = load(model, limit=4, execution_mode=getattr(tenon.ExecutionMode, mode))
    for n, m in ((2**62, 1), (1, 2**62)):
        with pytest.raises(tenon.Error, match=EXCEEDED):
            session.run(None, {"x": x, "n": n, "m": m})
    assert len(session.run(None, {"x": x, "n": 10, "m": 1})[1]) == 10


def test_the_members_of_a_sequence_count_even_if_they_are_empty():
    x = np.empty((2**30, 0), np.float32)
    with pytest.raises(tenon.Error, match=EXCEEDED):
        load(make_model([node("SplitToSequence", ["x"], ["y"])], {"x": x}), 4).run(None, {"x": x})


def test_each_session_has_a_limit_of_its_own(monkeypatch):
    monkeypatch.setenv("TENON_MEMORY_LIMIT", "4")
    with pytest.raises(tenon.Error, match=EXCEEDED):
        make_session(FILL).run(None, {"n": [2 * MIB]})
    for limit in (0, 9):
        assert load(FILL, limit).run(None, {"n": [2 * MIB]})[0].size == 2 * MIB
    refuses(FILL, 'tenon.memory_limit: expected a whole number of MiB, found "4G"', limit="4G")


def test_the_command_line_has_the_limit(cli):
    command = ["run", cli.write("m.onnx", FILL), cli.write("n.json", f"[{2 * MIB}]")]
    assert "memory limit is 4194304 bytes" in cli.error(*command, "--memory-limit", "4")
    cli.text(*command, "--memory-limit", "9")


@pytest.mark.parametrize("command", [["run"], ["bench", "-n", "1"], ["verify"], ["verify", "-e"]])
def test_an_archive_inflates_within_the_limit(cli, command):
    x = np.zeros(3 * MIB, np.uint8)
    model = make_model([node("Size", ["x"], ["y"])], {"x": x})
    np.savez_compressed(
        cli.folder / "in.npz", x=x, **({"y": np.int64(x.size)} if "-e" in command else {})
    )
    command = [command[0], cli.write("m.onnx", model), *command[1:], "in.npz"]
    refusal = f'"x.npy" would inflate to {x.size + 128} bytes, and {2 * MIB} are left'
    assert refusal in cli.error(*command, "--memory-limit", "2")
    cli.environment["TENON_MEMORY_LIMIT"] = "2"
    assert refusal in cli.error(*command)
    cli.text(*command, "--memory-limit", "4")


def test_the_members_of_an_archive_share_the_limit(cli):
    arrays = {name: np.zeros(3 * MIB, np.uint8) for name in "ab"}
    model = make_model([node("Size", [name], [name * 2]) for name in arrays], arrays, ["aa", "bb"])
    np.savez_compressed(cli.folder / "in.npz", **arrays)
    command = ["run", cli.write("m.onnx", model), "in.npz", "--memory-limit"]
    assert '"b.npy" would inflate' in cli.error(*command, "4")
    cli.text(*command, "7")
