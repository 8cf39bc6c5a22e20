"""Memory infos, allocators, arenas and I/O binding."""

import ctypes as c

import numpy as np
import pytest
from binding import POINTER, K, fill
from custom import UNARY, spy
from helpers import (
    FLOAT,
    AllocatorStruct,
    CountingAllocator,
    array_at,
    differs,
    fails,
    floats,
    model,
)

SHARED = {"session.use_env_allocators": "1"}
MIB = 1 << 20
# Its inner value has 1 MiB for each element of x.
BULKY = model("""g (float[n] x) => (float[1, 1] y) <int64[2] rows = {262144, 1}> {
    a = Expand(x, rows)  y = ReduceSum(a) }""")


def test_a_memory_info_keeps_what_it_was_given(ort):
    memory = ort.CreateMemoryInfo("Cuda", K.OrtArenaAllocator, 1, K.OrtMemTypeDefault)
    getters = (
        ort.MemoryInfoGetName,
        ort.MemoryInfoGetType,
        ort.MemoryInfoGetId,
        ort.MemoryInfoGetMemType,
    )
    assert [get(memory) for get in getters] == ["Cuda", K.OrtArenaAllocator, 1, 0]
    assert [ort.MemoryInfoGetDeviceType(one) for one in (ort.cpu(), memory)] == [0, 1]
    assert [ort.CompareMemoryInfo(ort.cpu(), one) for one in (ort.cpu(), memory)] == [0, -1]


def test_allocators_give_memory_and_say_where(ort):
    session = ort.session()
    for allocator in (ort.allocator(), ort.CreateAllocator(session, ort.cpu())):
        address = ort.AllocatorAlloc(allocator, 100)
        c.memset(address, 7, 100)
        assert address % 64 == 0
        ort.AllocatorFree(allocator, address)
        assert ort.MemoryInfoGetName(ort.AllocatorGetInfo(allocator)) == "Cpu"
    with fails(K.INVALID_ARGUMENT, "cuda:0"):
        ort.CreateAllocator(session, ort.CreateMemoryInfo("Cuda", 0, 0, 0))


def test_a_tensor_remembers_how_its_memory_was_described(ort):
    memory = ort.CreateCpuMemoryInfo(K.OrtArenaAllocator, K.OrtMemTypeCPUOutput)
    value = ort.CreateTensorWithDataAsOrtValue(memory, floats(1), 4, [1], 1, FLOAT)
    ort.ReleaseMemoryInfo(memory)
    found = ort.GetTensorMemoryInfo(value)
    assert ort.MemoryInfoGetMemType(found) == K.OrtMemTypeCPUOutput
    assert ort.MemoryInfoGetType(found) == K.OrtArenaAllocator


def test_an_allocator_for_a_name_needs_only_alloc(ort):
    name = c.create_string_buffer(8)
    allocator = fill(AllocatorStruct(version=17), Alloc=lambda *_: c.addressof(name))
    ort.SessionGetOutputName(ort.session(), 0, allocator)
    assert name.value == b"y"


def test_a_programs_allocator_holds_its_tensors(ort):
    counting = CountingAllocator(ort)
    value = ort.CreateTensorAsOrtValue(counting.struct, [5], 1, FLOAT)
    assert [ort.GetTensorMutableData(value)] == [*counting.live]
    ort.ReleaseValue(value)
    assert not counting.live


def test_sessions_that_ask_use_a_registered_allocator(ort):
    counting = CountingAllocator(ort)
    ort.RegisterAllocator(ort.use_env(), counting.struct)
    assert ort.run(ort.session(BULKY), x=floats(1)) == [[262144]]
    assert not counting.sizes
    session = ort.session(BULKY, ort.options(SHARED))
    assert ort.run(session, x=floats(1)) == [[262144]]
    assert max(counting.sizes) >= MIB
    assert sum(block.size for block in counting.live.values()) < MIB

    ort.UnregisterAllocator(ort.env, ort.cpu())
    ort.ReleaseSession(session)
    counting.sizes.clear()
    ort.run(ort.session(BULKY, ort.options(SHARED)), x=floats(1))
    assert not counting.sizes
    assert not counting.live
    with fails(K.INVALID_ARGUMENT, "no allocator"):
        ort.UnregisterAllocator(ort.env, ort.cpu())
    with fails(K.INVALID_ARGUMENT, "OrtDeviceAllocator"):
        ort.RegisterAllocator(ort.env, CountingAllocator(ort, K.OrtArenaAllocator).struct)


def share_arena(ort, **settings):
    arena = ort.CreateArenaCfgV2([*settings], [*settings.values()], len(settings))
    ort.CreateAndRegisterAllocator(ort.use_env(), ort.cpu(K.OrtArenaAllocator), arena)
    ort.ReleaseArenaCfg(arena)


def statistics(ort, session):
    pairs = ort.pairs(ort.AllocatorGetStats(ort.CreateAllocator(session, ort.cpu())))
    return {key: int(value) for key, value in pairs.items()}


def test_sessions_take_turns_with_a_shared_arena_and_a_run_can_shrink_it(ort):
    share_arena(ort, arena_extend_strategy=1)
    sessions = [ort.session(BULKY, ort.options(SHARED)) for _ in range(4)]
    for session in sessions:
        assert ort.run(session, x=floats(1, 1)) == [[524288]]
    assert 2 * MIB <= statistics(ort, sessions[0])["TotalAllocated"] < 5 * MIB
    options = ort.CreateRunOptions()
    ort.AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "cpu:0")
    ort.run(sessions[0], options, x=floats(1))
    assert statistics(ort, sessions[0])["TotalAllocated"] < 3 * MIB
    ort.AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "disk:0")
    with fails(K.INVALID_ARGUMENT, "disk:0"):
        ort.run(sessions[0], options, x=floats(1))


def test_an_arena_stays_within_its_limit(ort):
    arena = ort.CreateArenaCfg(3 * MIB, 1, -1, -1)
    memory = ort.cpu(K.OrtArenaAllocator)
    ort.CreateAndRegisterAllocatorV2(
        ort.use_env(), "CPUExecutionProvider", memory, arena, [], [], 0
    )
    session = ort.session(BULKY, ort.options(SHARED))
    with fails(K.FAIL, "limited to 3145728 bytes"):
        ort.run(session, x=floats(1, 1, 1, 1))
    assert ort.run(session, x=floats(1)) == [[262144]]
    assert statistics(ort, session)["Limit"] == 3 * MIB


def test_an_arena_starts_at_the_size_that_it_is_given(ort):
    share_arena(ort, initial_chunk_size_bytes=8 * MIB, max_dead_bytes_per_chunk=64)
    session = ort.session(options=ort.options(SHARED))
    ort.run(session, x=floats(1))
    assert statistics(ort, session)["TotalAllocated"] == 8 * MIB
    with fails(K.INVALID_ARGUMENT, "max_mem"):
        share_arena(ort, colour=1)
    share_arena(ort, max_mem=MIB)
    assert statistics(ort, ort.session(options=ort.options(SHARED)))["Limit"] == MIB


class MallocInfo(c.Structure):
    _fields_ = [(f"field{i}", c.c_size_t) for i in range(10)]


def heap_bytes():
    """In use, whether mapped or not."""
    libc = c.CDLL(None)
    if hasattr(libc, "__sanitizer_get_current_allocated_bytes"):
        return getattr(libc, "__sanitizer_get_current_allocated_bytes")()
    libc.mallinfo2.restype = MallocInfo
    info = libc.mallinfo2()
    return info.field4 + info.field7


@pytest.mark.parametrize("enabled", [False, True])
def test_without_the_arena_a_run_keeps_no_memory(ort, enabled):
    options = ort.options()
    ort.DisableCpuMemArena(options)
    if enabled:
        ort.EnableCpuMemArena(options)
    session = ort.session(BULKY, options)
    before = heap_bytes()
    ort.run(session, x=np.ones(16, np.float32))
    assert (heap_bytes() - before > 8 * MIB) == enabled


@differs("The memory patterns that can be turned off are the plans for the last 64 shapes.")
def test_without_memory_patterns_nothing_is_kept_of_earlier_shapes(ort):
    chain = " ".join(f"a{i + 1} = Softmax(a{i})" for i in range(300))
    proto, growth = model(f"g (float[n] a0) => (float[n] y) {{ {chain} y = Neg(a300) }}"), []
    for switch in (ort.DisableMemPattern, ort.EnableMemPattern):
        options = ort.options()
        switch(options)
        assert ort.GetMemPatternEnabled(options) == len(growth)
        session = ort.session(proto, options)
        ort.run(session, a0=np.ones(50, np.float32))
        inputs = [ort.tensor(np.ones(size, np.float32)) for size in range(1, 40)]
        before = heap_bytes()
        assert all(ort.run(session, a0=one)[0] < 0 for one in inputs)
        growth.append(heap_bytes() - before)
    assert growth[1] > growth[0] + 200_000


def test_a_kernel_gets_the_sessions_allocator(ort):
    counting, found = CountingAllocator(ort), []
    ort.RegisterAllocator(ort.use_env(), counting.struct)

    def use(allocator, address):
        found.append(any(0 <= address - start <= 64 for start in counting.live))
        ort.AllocatorFree(allocator, address)
        ort.ReleaseAllocator(allocator)

    def create(info):
        allocator = ort.KernelInfoGetAllocator(info, K.OrtMemTypeDefault)
        use(allocator, ort.AllocatorAlloc(allocator, 10))

    def look(context):
        allocator = ort.KernelContext_GetAllocator(context, ort.cpu())
        use(allocator, ort.AllocatorAlloc(allocator, 10))
        allocator = ort.KernelContext_GetAllocator(context, ort.cpu())
        use(allocator, ort.KernelContext_GetScratchBuffer(context, ort.cpu(), 10))

    ort.run(spy(ort, look, ort.options(SHARED), UNARY, create=create), x=floats(1))
    assert found == [True] * 3


# ---- I/O binding


def bound_outputs(ort, binding):
    buffer, lengths, count = ort.GetBoundOutputNames(binding, ort.allocator())
    values, _ = ort.GetBoundOutputValues(binding, ort.allocator())
    outputs, start = {}, buffer
    for length, value in zip(
        array_at(lengths, c.c_size_t, count), array_at(values, POINTER, count), strict=True
    ):
        outputs[c.string_at(start, length).decode()] = ort.array(ort.own(value, "Value")).tolist()
        start += length
    for address in (buffer, lengths, values) if count else ():
        ort.AllocatorFree(ort.allocator(), address)
    return outputs


def test_a_binding_runs_again_with_what_its_tensors_hold_then(ort):
    session = ort.session(
        model("g (float[n] x) => (float[n] y, float[n] zz) { y = Neg(x) zz = Abs(x) }")
    )
    binding, x, y = ort.CreateIoBinding(session), floats(-1, 2), floats(0, 0)
    ort.BindInput(binding, "x", ort.tensor(x))
    ort.BindOutput(binding, "y", ort.tensor(y))
    ort.BindOutputToDevice(binding, "zz", ort.cpu())
    for factor in (1, 3):
        x *= factor
        ort.SynchronizeBoundInputs(binding)
        ort.RunWithBinding(session, ort.CreateRunOptions(), binding)
        ort.SynchronizeBoundOutputs(binding)
        assert y.tolist() == (-x).tolist()
        assert bound_outputs(ort, binding) == {"y": y.tolist(), "zz": abs(x).tolist()}
    ort.ClearBoundInputs(binding)
    with pytest.raises(Exception, match=r"[Mm]issing"):
        ort.RunWithBinding(session, ort.CreateRunOptions(), binding)
    ort.ClearBoundOutputs(binding)
    assert bound_outputs(ort, binding) == {}


def run_in_place(ort, body, inputs, options=None):
    """Binds the array "x" as that input and as the output "y" too."""
    names = ", ".join(f"float[n] {name}" for name in inputs)
    session = ort.session(model(f"g ({names}) => (float[n] y, float[n] z) {{ {body} }}"), options)
    binding = ort.CreateIoBinding(session)
    for name, array in inputs.items():
        ort.BindInput(binding, name, ort.tensor(array))
    z = np.zeros_like(inputs["x"])
    ort.BindOutput(binding, "y", ort.tensor(inputs["x"]))
    ort.BindOutput(binding, "z", ort.tensor(z))
    ort.RunWithBinding(session, ort.CreateRunOptions(), binding)
    return inputs["x"].tolist(), z.tolist()


def test_a_buffer_that_is_input_and_output_is_updated_in_place(ort):
    counting = CountingAllocator(ort)
    ort.RegisterAllocator(ort.use_env(), counting.struct)
    inputs = {"x": np.ones(9999, np.float32), "w": np.full(9999, 2, np.float32)}
    found = run_in_place(ort, "y = Add(x, w)  z = Neg(w)", inputs, ort.options(SHARED))
    assert found == ([3] * 9999, [-2] * 9999)
    assert sum(counting.sizes) < 9999


@differs("A buffer that is bound as input and output is never written too early.", run=False)
@pytest.mark.parametrize(
    ("body", "same", "expected"),
    [
        ("y = Add(x, w)  z = Max(x, y, x)", False, ([11, -18], [11, 2])),
        ("y = Add(x, w)  z = Identity(x)", False, ([11, -18], [1, 2])),
        ("t = Floor(w)  y = Add(t, x)  z = Neg(w)", False, ([11, -18], [-10, 20])),
        ("y = Neg(w)  z = Min(y, x)", False, ([-10, 20], [-10, 2])),
        ("y = Neg(x)  z = Max(y, w)", True, ([-1, -2], [1, 2])),
    ],
)
def test_a_buffer_that_is_still_needed_is_filled_last(ort, body, same, expected):
    x = floats(1, 2)
    assert run_in_place(ort, body, {"x": x, "w": x if same else floats(10, -20)}) == expected


@differs("A binding may outlive its session.", run=False)
def test_a_binding_outlives_its_session(ort):
    session = ort.session()
    binding = ort.CreateIoBinding(session)
    ort.BindInput(binding, "x", ort.tensor(floats(1)))
    ort.BindOutputToDevice(binding, "y", ort.cpu())
    ort.RunWithBinding(session, None, binding)
    ort.ReleaseSession(session)
    assert bound_outputs(ort, binding) == {"y": [2]}
    with fails(K.INVALID_ARGUMENT, "released"):
        ort.BindInput(binding, "x", ort.tensor(floats(1)))
    with fails(K.INVALID_ARGUMENT, "another session"):
        ort.RunWithBinding(ort.session(), None, binding)


def test_a_run_checks_the_names_of_bound_outputs(ort):
    session = ort.session()
    binding = ort.CreateIoBinding(session)
    ort.BindInput(binding, "x", ort.tensor(floats(1)))
    ort.BindOutput(binding, "nothing", ort.tensor(floats(0)))
    with fails(K.INVALID_ARGUMENT, '"nothing"'):
        ort.RunWithBinding(session, ort.CreateRunOptions(), binding)
