"""onnxruntime's Python interface. Each test runs on it too, in the same process."""

import inspect
import json
import os
import queue
import time

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_same
from onnx import TensorProto, helper, numpy_helper

import tenon

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.float32([1, 10, 100])
CPU = "CPUExecutionProvider"


def parse(text, header=""):
    opsets = '"": 21, "ai.onnx.ml": 3, "test": 1'
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]{header}> main {text}"
    )


SCALE = parse("(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) {y = Mul(x, w) z = Neg(x)}")
SCALE.graph.initializer.append(numpy_helper.from_array(W, "w"))


@pytest.fixture(params=[tenon, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


def load(ort, model=SCALE, options=None):
    return ort.InferenceSession(model.SerializeToString(), options, providers=[CPU])


def errors_of(ort):
    return ort.capi.onnxruntime_pybind11_state


# What Tenon leaves out. docs/python.md has the same list, in words.
ABSENT = {
    "InferenceSession": "create_ortvalue_from_shape_and_type get_input_epdevices "
    "get_provider_graph_assignment_info get_tuning_results release_captured_graph "
    "run_with_ortvaluevector set_ep_dynamic_options set_tuning_results",
    "SessionOptions": "clear_ep_context_data_read_func set_ep_context_data_read_func "
    "set_load_cancellation_flag set_provider_selection_policy "
    "set_provider_selection_policy_delegate",
    "IOBinding": "get_outputs_as_ortvaluevector",
    "SparseTensor": "to_cuda",
    "RunOptions": "",
    "OrtValue": "",
    "LoraAdapter": "",
    "GraphOptimizationLevel": "",
    "ExecutionMode": "",
}


@pytest.mark.parametrize("name", ABSENT)
def test_a_class_has_the_same_members_and_parameters(name):
    ours, theirs = getattr(tenon, name), getattr(onnxruntime, name)
    public = {member for member in dir(theirs) if not member.startswith("_")} - {"name", "value"}
    assert public - set(dir(ours)) == set(ABSENT[name].split())
    for member in public & set(dir(ours)):
        method = getattr(theirs, member)
        if inspect.isfunction(method) or inspect.ismethod(method):
            expected = list(inspect.signature(method).parameters)
            assert list(inspect.signature(getattr(ours, member)).parameters) == expected, member


def test_the_exceptions_and_the_defaults_are_the_same():
    for name, value in vars(errors_of(onnxruntime)).items():
        if isinstance(value, type) and issubclass(value, Exception):
            assert issubclass(getattr(errors_of(tenon), name), tenon.Error)
    for name in ("SessionOptions", "RunOptions"):
        ours, theirs = getattr(tenon, name)(), getattr(onnxruntime, name)()
        for field in dir(theirs):
            if not field.startswith("_") and not callable(value := getattr(theirs, field)):
                assert getattr(ours, field) == getattr(value, "value", value), field


def test_all_that_is_public_has_a_docstring():
    for name in tenon.__all__:
        value = getattr(tenon, name)
        members = vars(value).items() if isinstance(value, type) else ()
        methods = [getattr(value, key) for key, _ in members if not key.startswith("_")]
        for one in (value, *filter(inspect.isroutine, methods)):
            assert one.__doc__, one


def test_descriptions_and_metadata(ort, tmp_path):
    model = parse(
        "(float[n, ?] x, float[3] w, seq(int64[2]) s) => (float[n, 3] y) <float[3] w = {1, 2, 3}>"
        "{y = Mul(x, w)}",
        ', producer_name: "plane", domain: "wood", model_version: 7, doc_string: "é"',
    )
    helper.set_model_props(model, {"character": "a\nb"})
    onnx.save(model, path := tmp_path / "modèle 木.onnx")
    session = ort.InferenceSession(path, providers=[CPU])
    described = [(a.name, a.type, a.shape) for a in session.get_inputs()]
    assert described == [("x", "tensor(float)", ["n", None]), ("s", "seq(tensor(int64))", [])]
    assert [a.name for a in session.get_overridable_initializers()] == ["w"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("plane", "wood", 7)
    assert (meta.graph_name, meta.description, meta.graph_description) == ("main", "é", "")
    assert meta.custom_metadata_map == {"character": "a\nb"}
    assert session._model_path == str(path)
    assert [memory.name for memory in session.get_output_memory_infos()] == ["Cpu"]
    feed = {"x": X, "w": W, "s": [np.int64([1, 2])]}
    assert_same(session.run(None, feed)[0], X * W)


def test_providers(ort):
    assert ort.get_available_providers()[-1] == CPU
    assert {CPU, "CUDAExecutionProvider"} <= set(ort.get_all_providers())
    assert ort.get_device() in ("CPU", "GPU")
    session = ort.InferenceSession(SCALE.SerializeToString(), None, [CPU], [{}], enable_fallback=0)
    session.set_providers([(CPU, {"arena_extend_strategy": "kSameAsRequested"})])
    assert session.get_providers() == list(session.get_provider_options()) == [CPU]
    assert load(ort).get_provider_options() == {CPU: {}}
    assert_same(session.run(["z"], {"x": X})[0], -X)

    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == CPU]
    assert devices[0].device.type == ort.OrtHardwareDeviceType.CPU
    options.add_provider_for_devices(devices, {})
    assert options.has_providers()
    assert ort.InferenceSession(SCALE.SerializeToString(), options).get_providers() == [CPU]


def test_the_classes_of_errors(ort):
    session = load(ort)
    for outputs, feed in [(None, {"x": X.astype(int)}), (None, {"x": X[0]}), (["q"], {"x": X})]:
        with pytest.raises(errors_of(ort).InvalidArgument):
            session.run(outputs, feed)
    with pytest.raises(ValueError, match="x"):
        session.run(None, {})
    with pytest.raises(errors_of(ort).NoSuchFile):
        ort.InferenceSession("absent.onnx")
    with pytest.raises(errors_of(ort).InvalidProtobuf):
        ort.InferenceSession(b"no model")
    for options in (
        ort.SessionOptions().get_session_config_entry,
        ort.RunOptions().get_run_config_entry,
    ):
        with pytest.raises(RuntimeError, match="unset"):
            options("unset")
    with pytest.raises(AttributeError):
        ort.SessionOptions().misspelt = 1


def test_lists_take_the_declared_type(ort):
    assert_same(load(ort).run(["y"], {"x": [[0, 1, 2.0], [3, 4, 5]]})[0], X * W)
    model = parse(
        "(int32[n] i, string[n] s) => (int32[n] j, string[n] t) {j = Neg(i) t = Identity(s)}"
    )
    j, t = load(ort, model).run(None, {"i": [1, -2], "s": ["é", ""]})
    assert_same(j, np.int32([-1, 2]))
    assert (t.dtype, t.tolist()) == (object, ["é", ""])


def test_maps_go_in_and_come_out(ort):
    model = parse("""(map(string, float) row) => (seq(map(int64, float)) scores) {
        x = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(row)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5]>(x)}""")
    assert load(ort, model).run(None, {"row": {"b": 0.5}}) == [[{4: 0, 5: 0.5}]]


def test_run_options(ort):
    session, options = load(ort), ort.RunOptions()
    options.logid, options.log_severity_level = "first", 4
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    assert_same(session.run(["z"], {"x": X}, options)[0], -X)
    options.terminate = True
    with pytest.raises(errors_of(ort).Fail, match="terminate"):
        session.run(None, {"x": X}, run_options=options)
    options.terminate = False
    assert_same(session.run(["z"], {"x": X}, options)[0], -X)


def test_run_async_calls_back(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, calls = load(ort, options=options), queue.Queue()
    for x in (X, X.astype(int)):
        session.run_async(["y"], {"x": x}, lambda *given: calls.put(given), "mine")
        outputs, user_data, error = calls.get(timeout=60)
        assert (user_data, len(outputs), bool(error)) == ("mine", x is X, x is not X)
        if outputs:
            assert_same(outputs[0], X * W)
    with pytest.raises(ValueError, match="x"):
        session.run_async(None, {}, print, None)


def test_ort_values(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)
    assert value.is_tensor() and value.has_value()
    assert not (value.is_sparse_tensor() or value.is_tensor_sequence())
    assert value.data_ptr() == x.ctypes.data
    value.update_inplace(X + 1)
    assert_same(x, X + 1)
    session = load(ort)
    assert_same(session.run(["z"], {"x": value})[0], -x)
    y, z = session.run_with_ort_values(None, {"x": value})
    assert_same(y.numpy(), x * W)
    assert_same(np.asarray(z), -x)
    assert_same(np.from_dlpack(z), -x)
    assert ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data
    for element_type in (np.int16, TensorProto.INT16):
        assert (
            ort.OrtValue.ortvalue_from_shape_and_type([4], element_type).data_type()
            == "tensor(int16)"
        )

    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.uint16([0x3FC0]), TensorProto.BFLOAT16
    )
    widen = parse("(bfloat16[1] x) => (float[1] y) {y = Cast<to = 1>(x)}")
    assert_same(load(ort, widen).run(None, {"x": bits})[0], np.float32([1.5]))

    split = parse("(float[2, 3] x) => (seq(float[1, 3]) s) {s = SplitToSequence(x)}")
    (rows,) = load(ort, split).run_with_ort_values(None, {"x": value})
    assert (rows.is_tensor_sequence(), rows.data_type()) == (True, "seq(tensor(float))")


def test_io_binding(ort):
    session = load(ort)
    binding = session.io_binding()
    x, z = X.copy(), np.zeros_like(X)
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(z, -X)
    assert_same(binding.get_outputs()[0].numpy(), X * W)
    assert_same(binding.copy_outputs_to_cpu()[1], -X)

    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_input("x", "cpu", 0, TensorProto.FLOAT, [2, 3], z.ctypes.data)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(x))
    session.run_with_iobinding(binding, ort.RunOptions())
    assert_same(x, -X * W)
    assert [output.data_ptr() for output in binding.get_outputs()] == [x.ctypes.data]
    with pytest.raises(ValueError, match="session"):
        load(ort).run_with_iobinding(binding)


def test_sparse_tensors(ort):
    device, values = ort.OrtDevice.make("cpu", 0), np.float32([5, 7])
    coo = ort.SparseTensor.sparse_coo_from_numpy([2, 3], values, np.int64([1, 5]), device)
    assert coo.format() == ort.OrtSparseFormat.ORT_SPARSE_COO
    assert (coo.dense_shape(), coo.data_type(), coo.device_name()) == (
        [2, 3],
        "sparse_tensor(float)",
        "cpu",
    )
    assert_same(coo.values(), values)
    assert_same(coo.as_coo_view().indices(), np.int64([1, 5]))
    csr = ort.SparseTensor.sparse_csr_from_numpy(
        [2, 3], values, np.int64([1, 2]), np.int64([0, 1, 2]), device
    )
    assert (csr.as_csrc_view().inner().tolist(), csr.as_csrc_view().outer().tolist()) == (
        [1, 2],
        [0, 1, 2],
    )
    value = ort.OrtValue.ort_value_from_sparse_tensor(csr)
    assert value.is_sparse_tensor() and value.shape() == [2, 3]
    assert_same(value.as_sparse_tensor().values(), values)
    words = ort.SparseTensor.sparse_coo_from_numpy(
        [4], np.array(["a", "bc"]), np.int64([0, 3]), device
    )
    assert words.values().tolist() == ["a", "bc"]


def test_options_that_change_the_model(ort, tmp_path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    other = ort.OrtValue.ortvalue_from_numpy(-W)
    options.add_initializer("w", other)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = load(ort, options=options)
    assert session.get_inputs()[0].shape == [2, 3]
    assert (
        session.get_session_options().graph_optimization_level == options.graph_optimization_level
    )
    assert_same(session.run(["y"], {"x": X})[0], -X * W)

    model = onnx.ModelProto.FromString(SCALE.SerializeToString())
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    options = ort.SessionOptions()
    options.add_external_initializers(["w"], [other])
    assert_same(load(ort, model, options).run(["y"], {"x": X})[0], -X * W)
    options, content = ort.SessionOptions(), (2 * W).tobytes()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [content], [len(content)])
    assert_same(load(ort, model, options).run(["y"], {"x": X})[0], 2 * X * W)


def test_profiling(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    before = time.time_ns()
    session = load(ort, options=options)
    assert before <= session.get_profiling_start_time_ns() <= time.time_ns()
    session.run(None, {"x": X})
    with open(session.end_profiling()) as trace:
        assert "model_run" in {event["name"] for event in json.load(trace)}


def test_a_library_of_custom_operators(ort, build_dir):
    options = ort.SessionOptions()
    with pytest.raises(errors_of(ort).Fail, match="absent"):
        options.register_custom_ops_library("/absent.so")
    options.register_custom_ops_library(str(next(build_dir.rglob("libortextensions.so"))))
    model = parse("(float[2, 3] x) => (float[2, 3] y) {y = test.Twice(x)}")
    assert_same(load(ort, model, options).run(None, {"x": X})[0], 2 * X)


def test_a_lora_adapter(ort, tmp_path):
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"w": onnxruntime.OrtValue.ortvalue_from_numpy(W)})
    adapter.export_adapter(path := str(tmp_path / "w.onnx_adapter"))
    model = parse(
        "(float[2, 3] x, float[3] w) => (float[2, 3] y) <float[3] w = {1, 1, 1}> {y = Mul(x, w)}"
    )
    loaded, options = ort.LoraAdapter(), ort.RunOptions()
    loaded.Load(path)
    options.add_active_adapter(loaded)
    assert_same(load(ort, model).run(None, {"x": X}, options)[0], X * W)


def test_a_shared_arena_has_its_limit(ort):
    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": 1 << 22}))
    options = ort.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 4
    model = parse(
        "(float[n, 1] x) => (float y)"
        "{t = Transpose(x) p = MatMul(x, t) y = ReduceSum<keepdims = 0>(p)}"
    )
    session = load(ort, model, options)
    assert session.run(None, {"x": np.ones((4, 1), np.float32)})[0] == 16
    with pytest.raises(Exception, match=r"(?i)memory|limit"):
        session.run(None, {"x": np.ones((2048, 1), np.float32)})
