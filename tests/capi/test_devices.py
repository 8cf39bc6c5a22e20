"""Choosing a provider by its device, and what a program can do in a device's memory."""

import numpy as np
import pytest
from binding import POINTER, K, OrtError
from custom import Operator, read, with_operators, write
from helpers import BUILD, FLOAT, INT64, array_at, differs, fails, floats, model

SIMULATED = BUILD / "tests/plugins/libtenon_simulated.so"
tenons_plugins = differs("The libraries that can be registered are Tenon's plugins.", run=False)


def devices_of(ort, name):
    devices, count = ort.GetEpDevices(ort.use_env())
    return [one for one in array_at(devices, POINTER, count) if ort.EpDevice_EpName(one) == name]


def test_the_cpu_is_a_device(ort):
    (device,) = devices_of(ort, "CPUExecutionProvider")
    hardware = ort.EpDevice_Device(device)
    assert ort.HardwareDevice_Type(hardware) == K.OrtHardwareDeviceType_CPU
    assert ort.EpDevice_EpVendor(device)
    assert "version" in ort.pairs(ort.EpDevice_EpMetadata(device))
    options = ort.options()
    ort.SessionOptionsAppendExecutionProvider_V2(options, ort.env, [device], 1, [], [], 0)
    assert ort.run(ort.session(options=options), x=floats(1)) == [2]


@tenons_plugins
def test_a_plugin_is_registered_chosen_and_unregistered(ort):
    assert devices_of(ort, "simulated") == []
    ort.RegisterExecutionProviderLibrary(ort.env, "mine", SIMULATED)
    with fails(K.FAIL, "already"):
        ort.RegisterExecutionProviderLibrary(ort.env, "mine", SIMULATED)
    device = devices_of(ort, "simulated")[2]
    hardware = ort.EpDevice_Device(device)
    assert ort.HardwareDevice_Type(hardware) == K.OrtHardwareDeviceType_NPU
    assert ort.pairs(ort.HardwareDevice_Metadata(hardware)) == {"Description": "Simulated device 2"}
    assert ort.pairs(ort.EpDevice_EpOptions(device)) == {"device": "2"}

    options, append = ort.options(), ort.SessionOptionsAppendExecutionProvider_V2
    with fails(K.INVALID_ARGUMENT, "one provider"):
        append(options, ort.env, [device, *devices_of(ort, "CPUExecutionProvider")], 2, [], [], 0)
    append(options, ort.env, [device], 1, ["lazy"], ["true"], 1)
    session, memories = ort.session(options=options), (POINTER * 1)()
    ort.SessionGetMemoryInfoForInputs(session, memories, 1)
    assert ort.CompareMemoryInfo(memories[0], ort.EpDevice_MemoryInfo(device, 0)) == 0
    assert ort.MemoryInfoGetId(memories[0]) == 2

    ort.UnregisterExecutionProviderLibrary(ort.env, "mine")
    assert devices_of(ort, "simulated") == []
    assert ort.run(session, x=floats(1)) == [2]
    with fails(K.EP_FAIL, "not installed"):
        ort.session(options=options)
    with fails(K.FAIL, '"mine"'):
        ort.UnregisterExecutionProviderLibrary(ort.env, "mine")


@pytest.fixture
def on_device(ort, test_plugins, tmp_path):
    """Makes options for the simulated device. Fails a test that breaks its rules."""

    def make(config=None):
        options, keys = ort.options(config), ["lazy", "log"]
        values = ["true", str(tmp_path / "log")]
        ort.SessionOptionsAppendExecutionProvider(options, "simulated", keys, values, 2)
        return options

    yield make
    ort.release_all()
    assert "breach" not in (tmp_path / "log").read_text()


@tenons_plugins
def test_a_custom_kernel_works_in_its_providers_memory(ort, on_device):
    ops, seen = {}, []

    def create(info):
        ops["add"] = ort.CreateOp(info, "Add", "", 14, [], [], 0, [], 0, 2, 1)
        ops["weight"] = ort.KernelInfoGetConstantInput_tensor(info, 2)[1]

    def compute(context):
        x, size = (ort.KernelContext_GetInput(context, i) for i in (0, 1))
        seen.extend(ort.MemoryInfoGetName(ort.GetTensorMemoryInfo(one)) for one in (x, size))
        stream = ort.KernelContext_GetGPUComputeStream(context)
        assert stream
        assert ort.KernelContext_GetResource(context, 1, 10000) == stream
        y = ort.KernelContext_GetOutput(context, 0, ort.array(size).tolist(), 1)
        ort.InvokeOp(context, ops["add"], [x, ops["weight"]], 2, [y], 1)

    inputs = [FLOAT, INT64, FLOAT]
    device = Operator(ort, compute, inputs, provider="simulated", on_host=[1], create=create)
    host = Operator(ort, lambda context: write(ort, context, read(ort, context)), inputs)
    text = (
        "g (float[n] x) => (float[n] y) { a = Neg(x) s = Shape(x) b = test.Op(a, s, w) y = Abs(b) }"
    )
    proto = model(text, w=floats(-10))
    session = ort.session(proto, with_operators(ort, host, device, options=on_device()))
    assert ort.run(session, x=floats(1, 2)) == [11, 12]
    assert seen == ["simulated", "Cpu"]
    assert ort.run(ort.session(proto, with_operators(ort, device, host)), x=floats(1, 2)) == [1, 2]
    with pytest.raises(OrtError, match="no provider can run"):
        ort.session(proto, with_operators(ort, device))


@tenons_plugins
def test_sessions_share_an_allocator_on_a_device(ort, on_device, tmp_path):
    memory, own_log = ort.CreateMemoryInfo("simulated", 0, 0, 0), tmp_path / "own"
    register = ort.CreateAndRegisterAllocatorV2
    register(ort.use_env(), "simulated", memory, None, ["log"], [str(own_log)], 1)
    with fails(K.INVALID_ARGUMENT, "does not have the memory"):
        register(ort.env, "simulated", ort.CreateMemoryInfo("other", 0, 0, 0), None, [], [], 0)
    assert ort.run(ort.session(options=on_device()), x=floats(1)) == [2]
    assert "allocate" not in own_log.read_text()
    assert ort.run(
        ort.session(options=on_device({"session.use_env_allocators": "1"})), x=floats(1)
    ) == [2]
    assert "allocate" in own_log.read_text()


def test_deterministic_compute_repeats_a_sum(ort):
    check_scatter_adds_in_order(ort, ort.options())


@tenons_plugins
def test_deterministic_compute_orders_a_gpus_updates(ort, test_plugins):
    if not (test_plugins / "libtenon_emulated.so").exists():
        pytest.skip("built without the emulated GPU")
    options = ort.options({"session.disable_cpu_ep_fallback": "1"})
    ort.SessionOptionsAppendExecutionProvider(options, "emulated", [], [], 0)
    check_scatter_adds_in_order(ort, options)


def check_scatter_adds_in_order(ort, options):
    ort.SetDeterministicCompute(options, True)
    text = """g (float[2] x, int64[n] i, float[n] u) => (float[2] y) {
        y = ScatterElements<reduction = "add">(x, i, u) }"""
    rng = np.random.default_rng(0)
    i, u = rng.integers(0, 2, 3000), rng.lognormal(0, 5, 3000).astype(np.float32)
    expected = floats(0, 0)
    np.add.at(expected, i, u)
    assert ort.run(ort.session(model(text), options), x=floats(0, 0), i=i, u=u) == expected.tolist()
