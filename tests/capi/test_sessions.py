"""Making a session, what it tells of its model, and the options that change the graph."""

import ctypes as c
import json
import time

import numpy as np
import onnx
import onnx.reference
import pytest
from binding import POINTER, K
from helpers import DOUBLING, FLOAT, INT64, STRING, array_at, differs, fails, floats, model

FOLDABLE = model("""g (float[n] x) => (float[n] y) <float[1] a = {2}, float[1] b = {3}> {
    [product] c = Mul(a, b)  [sum] y = Add(x, c) }""")


def symbols(ort, type_info):
    info = ort.CastTypeInfoToTensorInfo(type_info)
    names = (c.c_char_p * ort.GetDimensionsCount(info))()
    ort.GetSymbolicDimensions(info, names, len(names))
    return [name.decode() for name in names]


def test_a_model_comes_from_a_file_or_from_memory(ort, tmp_path):
    path = tmp_path / "größe 1.onnx"
    onnx.save(DOUBLING, path)
    assert ort.run(ort.CreateSession(ort.use_env(), path, None), x=floats(1, 2)) == [2, 4]
    with fails(K.NO_SUCHFILE, "absent.onnx"):
        ort.CreateSession(ort.env, tmp_path / "absent.onnx", None)
    with fails(K.INVALID_PROTOBUF):
        ort.CreateSessionFromArray(ort.env, b"no model", 8, None)


def test_inputs_outputs_and_overridable_initialisers(ort):
    proto = model(
        "g (float[batch, 2] x, float[2] w) => (float[batch, 2] y, int64[2] s) {"
        " y = Add(x, w)  s = Shape(x) }",
        w=floats(10, 20),
    )
    proto.graph.input[0].type.denotation = "IMAGE"
    session, found = ort.session(proto), {}
    for kind in ("Input", "Output", "OverridableInitializer"):
        count, name, info = (
            getattr(ort, f"SessionGet{kind}{x}") for x in ("Count", "Name", "TypeInfo")
        )
        found[kind] = [
            (ort.take_text(name(session, i, ort.allocator())), *ort.declared(info(session, i)))
            for i in range(count(session))
        ]
    assert found == {
        "Input": [("x", FLOAT, [-1, 2])],
        "Output": [("y", FLOAT, [-1, 2]), ("s", INT64, [2])],
        "OverridableInitializer": [("w", FLOAT, [2])],
    }
    info = ort.SessionGetInputTypeInfo(session, 0)
    assert symbols(ort, info) == ["batch", ""]
    assert ort.GetDenotationFromTypeInfo(info) == ("IMAGE", 5)
    assert ort.run(session, x=floats([1, 2])) == [[11, 22]]
    assert ort.run(session, x=floats([1, 2]), w=floats(0, 1)) == [[1, 3]]


def test_an_outputs_missing_shape_is_worked_out(ort):
    session = ort.session(model("g (float[n, 3] x) => (float[] y) { y = Transpose(x) }"))
    assert ort.declared(ort.SessionGetOutputTypeInfo(session, 0)) == (FLOAT, [3, -1])


def test_an_index_out_of_range_is_an_error(ort):
    with fails(K.FAIL, "less than 1"):
        ort.SessionGetInputTypeInfo(ort.session(), 1)
    with fails(K.FAIL, "less than 1"):
        ort.SessionGetOutputName(ort.session(), 1, ort.allocator())


def test_a_run_checks_names_types_and_shapes(ort):
    session = ort.session()
    for inputs in ({"z": floats(1)}, {"x": np.int64([1])}, {"x": floats([1])}):
        with fails(K.INVALID_ARGUMENT, '"x"'):
            ort.run(session, **inputs)
    with fails(K.INVALID_ARGUMENT, '"z"'):
        ort.run_values(session, {"x": floats(1)}, ["z"])


def test_a_run_fills_the_callers_buffer(ort):
    y = floats(0, 0)
    outputs = (POINTER * 1)(ort.tensor(y))
    ort.Run(ort.session(), None, ["x"], [ort.tensor(floats(1, 2))], 1, ["y"], 1, outputs)
    assert y.tolist() == [2, 4]


def test_metadata(ort):
    proto = model("name (float x) => (float y) { y = Neg(x) }")
    proto.MergeFrom(onnx.ModelProto(producer_name="p", domain="d", doc_string="m", model_version=7))
    proto.graph.doc_string = "g"
    onnx.helper.set_model_props(proto, {"a": "1", "ü": ""})
    session = ort.session(proto)
    metadata, allocator = ort.SessionGetModelMetadata(session), ort.allocator()
    ort.ReleaseSession(session)
    fields = ("ProducerName", "GraphName", "Domain", "Description", "GraphDescription")
    texts = [getattr(ort, f"ModelMetadataGet{field}")(metadata, allocator) for field in fields]
    assert [*map(ort.take_text, texts)] == ["p", "name", "d", "m", "g"]
    assert ort.ModelMetadataGetVersion(metadata) == 7
    keys, count = ort.ModelMetadataGetCustomMetadataMapKeys(metadata, allocator)
    assert sorted(map(ort.take_text, array_at(keys, POINTER, count))) == ["a", "ü"]
    ort.AllocatorFree(allocator, keys)
    assert ort.take_text(ort.ModelMetadataLookupCustomMetadataMap(metadata, allocator, "a")) == "1"
    assert ort.ModelMetadataLookupCustomMetadataMap(metadata, allocator, "b") is None


def test_the_types_of_sequences_maps_and_optionals(ort):
    session = ort.session(
        model("""g (float[1, 2] x, optional(float[3]) o) => (seq(map(string, float)) y, bool h) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x)  h = OptionalHasElement(o) }""")
    )
    sequence, optional = (
        ort.SessionGetOutputTypeInfo(session, 0),
        ort.SessionGetInputTypeInfo(session, 1),
    )
    member = ort.GetSequenceElementType(ort.CastTypeInfoToSequenceTypeInfo(sequence))
    kinds = [ort.GetOnnxTypeFromTypeInfo(info) for info in (sequence, member, optional)]
    assert kinds == [K.TYPE_SEQUENCE, K.TYPE_MAP, K.TYPE_OPTIONAL]
    as_map = ort.CastTypeInfoToMapTypeInfo(member)
    assert ort.GetMapKeyType(as_map) == STRING
    assert ort.declared(ort.GetMapValueType(as_map))[0] == FLOAT
    content = ort.GetOptionalContainedTypeInfo(ort.CastTypeInfoToOptionalTypeInfo(optional))
    assert ort.declared(content) == (FLOAT, [3])
    assert ort.CastTypeInfoToTensorInfo(sequence) is ort.CastTypeInfoToMapTypeInfo(sequence) is None
    # No function gives the caller one of these to own.
    ort.ReleaseMapTypeInfo(None)
    ort.ReleaseSequenceTypeInfo(None)


def test_config_entries_are_kept_and_cloned(ort):
    options = ort.options({"custom_op.a.b": "one"})
    clone = ort.CloneSessionOptions(options)
    ort.AddSessionConfigEntry(options, "custom_op.a.b", "two")
    assert ort.sized_text(ort.GetSessionConfigEntry, clone, "custom_op.a.b") == "one"
    assert ort.pairs(ort.GetSessionOptionsConfigEntries(options)) == {"custom_op.a.b": "two"}
    assert [ort.HasSessionConfigEntry(clone, key) for key in ("custom_op.a.b", "b")] == [1, 0]
    with fails(K.INVALID_ARGUMENT, '"b"'):
        ort.GetSessionConfigEntry(clone, "b", None, c.c_size_t())
    run = ort.CreateRunOptions()
    ort.AddRunConfigEntry(run, "a", "1")
    assert [ort.GetRunConfigEntry(run, key) for key in "ab"] == ["1", None]


def test_free_dimensions_can_be_fixed_by_name_and_by_denotation(ort):
    proto = model("g (float[a, b, 2] x) => (float[a, b, 2] y) { y = Neg(x) }")
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    dims[1].denotation, dims[2].denotation = "DATA_BATCH", "DATA_CHANNEL"
    options = ort.options()
    ort.AddFreeDimensionOverrideByName(options, "a", 1)
    ort.AddFreeDimensionOverride(options, "data_batch", 3)
    session = ort.session(proto, options)
    assert ort.declared(ort.SessionGetInputTypeInfo(session, 0)) == (FLOAT, [1, 3, 2])
    assert ort.run(session, x=np.ones((1, 3, 2), np.float32)) == [[[-1, -1]] * 3]
    with fails(K.INVALID_ARGUMENT, "[1, 3, 2]"):
        ort.run(session, x=np.ones((1, 4, 2), np.float32))
    ort.AddFreeDimensionOverride(options, "DATA_CHANNEL", 5)
    with fails(K.INVALID_ARGUMENT, "fixes it at 2"):
        ort.session(proto, options)


def traced_nodes(ort, options, tmp_path):
    ort.EnableProfiling(options, tmp_path / "trace")
    session = ort.session(FOLDABLE, options)
    assert ort.run(session, x=floats(1)) == [7]
    with open(ort.take_text(ort.SessionEndProfiling(session, ort.allocator()))) as trace:
        names = [event["name"] for event in json.load(trace) if event["cat"] == "Node"]
    return [name.removesuffix("_kernel_time") for name in names if name.endswith("_kernel_time")]


@pytest.mark.parametrize(("level", "nodes"), [(0, ["product", "sum"]), (1, ["sum"]), (99, ["sum"])])
def test_the_trace_names_the_nodes_that_optimisation_leaves(ort, tmp_path, level, nodes):
    options = ort.options()
    ort.SetSessionGraphOptimizationLevel(options, level)
    assert traced_nodes(ort, options, tmp_path) == nodes
    with fails(K.INVALID_ARGUMENT, "found 50"):
        ort.SetSessionGraphOptimizationLevel(options, 50)


def test_profiling_has_a_start_and_can_be_turned_off(ort, tmp_path):
    options, before = ort.options(), time.time_ns()
    ort.EnableProfiling(options, tmp_path / "on")
    started = ort.SessionGetProfilingStartTimeNs(ort.session(options=options))
    assert before <= started <= time.time_ns()
    ort.EnableProfiling(options, tmp_path / "off")
    ort.DisableProfiling(options)
    session = ort.session(options=options)
    assert ort.take_text(ort.SessionEndProfiling(session, ort.allocator())) == ""
    assert not list(tmp_path.glob("off*"))


# ---- Saving the optimised model


def saving(ort, path, config=None):
    options = ort.options(config)
    ort.SetSessionGraphOptimizationLevel(options, K.ENABLE_BASIC)
    ort.SetOptimizedModelFilePath(options, path)
    return options


def test_the_optimised_model_is_saved(ort, tmp_path):
    ort.session(FOLDABLE, saving(ort, tmp_path / "out.onnx"))
    saved = onnx.load(tmp_path / "out.onnx")
    assert [node.op_type for node in saved.graph.node] == ["Add"]
    assert onnx.reference.ReferenceEvaluator(saved).run(None, {"x": floats(1)})[0] == [7]


def test_the_saved_weights_can_go_to_a_file_of_their_own(ort, tmp_path):
    w = np.arange(300, dtype=np.float32)
    proto = model("g (float[300] x) => (float[300] y) { a = Neg(w)  y = Add(x, a) }", w=w)
    config = {
        "session.optimized_model_external_initializers_file_name": "weights.bin",
        "session.optimized_model_external_initializers_min_size_in_bytes": "100",
    }
    ort.session(proto, saving(ort, tmp_path / "out.onnx", config))
    assert (tmp_path / "weights.bin").read_bytes() == (-w).tobytes()
    assert ort.run(ort.CreateSession(ort.env, tmp_path / "out.onnx", None), x=w) == [0] * 300


@differs("The optimised model is saved as ONNX only, and appears whole or not at all.")
def test_a_model_that_cannot_be_saved_is_an_error(ort, tmp_path):
    with fails(K.NOT_IMPLEMENTED, ".ort format"):
        ort.session(FOLDABLE, saving(ort, tmp_path / "out.ort"))
    with fails(K.NO_SUCHFILE, "absent/out.onnx"):
        ort.session(FOLDABLE, saving(ort, tmp_path / "absent/out.onnx"))
    with fails(K.INVALID_ARGUMENT, "folder"):
        ort.session(FOLDABLE, saving(ort, tmp_path))
    for name in ("../weights", "out.onnx"):
        config = {"session.optimized_model_external_initializers_file_name": name}
        with fails(K.INVALID_ARGUMENT, name):
            ort.session(FOLDABLE, saving(ort, tmp_path / "out.onnx", config))
    assert list(tmp_path.iterdir()) == []


def test_a_model_can_be_saved_over_itself(ort, tmp_path):
    path, w = tmp_path / "model.onnx", np.arange(999, dtype=np.float32)
    onnx.save(
        model("g (float[999] x) => (float[999] y) { a = Identity(x) y = Sub(a, w) }", w=w), path
    )
    for _ in range(2):
        assert ort.run(ort.CreateSession(ort.use_env(), path, saving(ort, path)), x=w) == [0] * 999


def test_a_program_can_go_on_without_a_provider_that_is_refused(ort):
    options = ort.options()
    with fails(K.INVALID_ARGUMENT, "libtenon_nonsense.so"):
        ort.SessionOptionsAppendExecutionProvider(options, "Nonsense", [], [], 0)
    with fails(K.FAIL, "libtenon_migraphx.so"):
        ort.SessionOptionsAppendExecutionProvider_MIGraphX(options, np.zeros(16))
    with fails(K.FAIL, "libtenon_cann.so"):
        ort.CreateCANNProviderOptions()
    assert ort.run(ort.session(options=options), x=floats(1)) == [2]
