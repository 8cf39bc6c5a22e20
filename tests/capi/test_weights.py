"""Weights that a program supplies or shares, and LoRA adapters."""

import ctypes as c
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from binding import K
from helpers import differs, fails, floats, model

W = np.arange(400, dtype=np.float32)
ADDING = "g (float[1] x) => (float[400] y) { y = Add(x, w) }"


def with_external_weight(offset=0):
    proto = model(ADDING, w=W)
    onnx.external_data_helper.set_external_data(
        proto.graph.initializer[0], "w.bin", offset, W.nbytes
    )
    proto.graph.initializer[0].ClearField("raw_data")
    return proto


def test_a_shared_initialiser_is_used_where_it_lies(ort):
    shared, options = -W, ort.options()
    ort.AddInitializer(options, "w", ort.tensor(shared))
    ort.AddInitializer(options, "of_another_model", ort.tensor(floats(1)))
    gathering = "g (int64[1] x) => (float[1] y) { y = Gather(w, x) }"
    sessions = [ort.session(model(gathering, w=W), options) for _ in range(2)]
    shared[7] = 123
    assert [ort.run(session, x=np.int64([7])) for session in sessions] == [[123], [123]]
    with fails(K.INVALID_ARGUMENT, "already"):
        ort.AddInitializer(options, "w", ort.tensor(shared))


@differs("A shared initialiser of the wrong type or shape is an error.", run=False)
def test_a_shared_initialiser_must_fit(ort):
    options = ort.options()
    ort.AddInitializer(options, "w", ort.tensor(W[:3]))
    with fails(K.FAIL, "expected float32[400], found float32[3]"):
        ort.session(model(ADDING, w=W), options)


def test_an_external_initialiser_is_copied(ort):
    given, options = W.copy(), ort.options()
    ort.AddExternalInitializers(options, ["w"], [ort.tensor(given)], 1)
    session = ort.session(with_external_weight(), options)
    given[:] = 0
    assert ort.run(session, x=floats(1)) == (W + 1).tolist()


@pytest.mark.parametrize(
    ("name", "given", "is_external", "words"),
    [("v", W, True, '"v"'), ("w", W[:3], True, "float32[3]"), ("w", W, False, "holds it itself")],
)
def test_an_external_initialiser_must_fit(ort, name, given, is_external, words):
    options = ort.options()
    ort.AddExternalInitializers(options, [name], [ort.tensor(given)], 1)
    proto = with_external_weight() if is_external and name == "w" else model(ADDING, w=W)
    with fails(K.FAIL, words):
        ort.session(proto, options)


def test_external_data_can_be_files_in_memory(ort):
    content, options = np.concatenate([floats(0, 0), W]), ort.options()
    ort.AddExternalInitializersFromFilesInMemory(
        options, ["w.bin"], [content.ctypes.data], [content.nbytes], 1
    )
    session = ort.session(with_external_weight(offset=8), options)
    content[:] = 0
    assert ort.run(session, x=floats(1)) == (W + 1).tolist()
    with pytest.raises(Exception, match=r"w.bin|bounds"):
        ort.session(with_external_weight(offset=12), options)


def resident_bytes():
    c.CDLL(None).malloc_trim(0)
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * 4096


@pytest.mark.parametrize("from_file", [False, True])
def test_sessions_with_one_container_share_their_packed_weights(ort, tmp_path, from_file):
    if hasattr(c.CDLL(None), "__sanitizer_print_stack_trace"):
        pytest.skip("sanitizers hold on to freed memory")
    w = np.random.default_rng(0).integers(-3, 4, (1024, 4096)).astype(np.float32)
    data = model(
        "g (float[1, 1024] x) => (float[1, 4096] y) { y = MatMul(x, w) }", w=w
    ).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(data)
    options, container = ort.options(), ort.CreatePrepackedWeightsContainer()
    ort.DisableCpuMemArena(options)
    ort.AddInitializer(options, "w", ort.tensor(w))

    def create():
        if from_file:
            path = tmp_path / "model.onnx"
            return ort.CreateSessionWithPrepackedWeightsContainer(ort.env, path, options, container)
        create = ort.CreateSessionFromArrayWithPrepackedWeightsContainer
        return create(ort.env, data, len(data), options, container)

    first = create()
    before = resident_bytes()
    sessions = [create() for _ in range(4)]
    assert resident_bytes() - before < w.nbytes
    ort.ReleaseSession(first)
    x = np.ones((1, 1024), np.float32)
    assert all(ort.run(session, x=x) == (x @ w).tolist() for session in sessions)


@differs("A container matches weights by their bytes: it needs no AddInitializer.", run=False)
def test_a_container_keeps_different_weights_apart_and_may_go_first(ort):
    container, sessions = ort.CreatePrepackedWeightsContainer(), []
    for w in (W, W[::-1].copy(), W):
        text = "g (float[1, 20] x) => (float[1, 20] y) { y = MatMul(x, w) }"
        data = model(text, w=w.reshape(20, 20)).SerializeToString()
        create = ort.CreateSessionFromArrayWithPrepackedWeightsContainer
        sessions.append(create(ort.use_env(), data, len(data), None, container))
    ort.ReleasePrepackedWeightsContainer(container)
    x = np.eye(1, 20, dtype=np.float32)
    assert [ort.run(session, x=x)[0][0] for session in sessions] == [0, 399, 0]


# ---- LoRA


@pytest.fixture
def adapter_file(tmp_path):
    """Written by the peer. Its module links its own copy of the runtime."""
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"w": onnxruntime.OrtValue.ortvalue_from_numpy(floats(10, 20))})
    adapter.export_adapter(str(tmp_path / "a.onnx_adapter"))
    return tmp_path / "a.onnx_adapter"


def test_an_active_adapter_supplies_inputs(ort, adapter_file):
    proto = model("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=floats(0, 0))
    session, data = ort.session(proto), adapter_file.read_bytes()
    from_memory = ort.CreateLoraAdapterFromArray(data, len(data), None)
    for adapter in (ort.CreateLoraAdapter(adapter_file, None), from_memory):
        options = ort.CreateRunOptions()
        ort.RunOptionsAddActiveLoraAdapter(options, adapter)
        assert ort.run(session, options, x=floats(1, 2)) == [11, 22]
    assert ort.run(session, x=floats(1, 2)) == [1, 2]


@differs("A damaged adapter is an error.", run=False)
def test_a_damaged_adapter_is_refused_or_read(ort, adapter_file):
    data, refused = adapter_file.read_bytes(), 0
    damaged = [data[:size] for size in range(1, len(data))]
    for start in range(0, len(data) - 3, 2):
        for number in (-1, 2**31 - 1, 64):
            damaged.append(data[:start] + struct.pack("<i", number) + data[start + 4 :])
    for one in damaged:
        try:
            ort.CreateLoraAdapterFromArray(one, len(one), None)
        except Exception as error:
            refused += "adapter in memory" in str(error)
    assert refused > len(damaged) * 3 // 4
