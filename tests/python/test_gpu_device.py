"""A GPU's memory, streams and recordings, and what it says about bad input."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same, make_session, op_model, parse, random_array, reference
from peer import microsoft_model
from properties import ints
from small_networks import encoder
from test_microsoft_attention import GQA, GROUPS, as_list, gqa_inputs, int32, rotary_tables

import tenon

NETWORK = parse("""(float[n, 3] x) => (y) <float[3, 3] w = {1, 2, 0, 0, 1, 3, -1, 0, 1}> {
  a = MatMul(x, w)  b = Softmax(a)  y = Add(b, x)
}""")
NEG = parse("(float[n] x) => (y) { y = Neg(x) }")


def check_run(session, model, **feeds):
    assert_same(session.run(None, feeds)[0], reference(model, feeds)[0])


@pytest.mark.also_on_gpu
def test_also_on_gpu_reaches_the_gpu(preferred_gpu):
    providers = {step.provider for step in make_session(NEG).steps()} - {""}
    assert providers == {"cpu" if preferred_gpu is None else "emulated"}


# ---- Recordings ----


def test_a_shape_that_was_seen_before_is_replayed_on_new_numbers(gpu, rng):
    session = gpu.load(NETWORK)
    seen = []
    for rows in (5, 5, 5, 2, 5):
        gpu.counts()
        check_run(session, NETWORK, x=random_array(rng, [rows, 3]))
        counts = gpu.counts()
        seen.append((counts["launches"] > 0, counts["recordings"], counts["replays"]))
    assert seen == [(True, 0, 0), (True, 1, 1), (False, 0, 1), (True, 0, 0), (False, 0, 1)]


def test_a_recording_does_not_outlive_the_memory_that_it_names(gpu, rng):
    session = gpu.load(NETWORK)
    for rows in (2, 2, 2, 3000, 2, 2, 2):
        check_run(session, NETWORK, x=random_array(rng, [rows, 3]))


@pytest.mark.parametrize("name", ["graphs", "enable_cuda_graph"])
def test_recording_can_be_turned_off(gpu, rng, name):
    session = gpu.load(NETWORK, **{name: 0})
    for _ in range(3):
        check_run(session, NETWORK, x=random_array(rng, [2, 3]))
    assert gpu.counts()["recordings"] == 0


def test_steps_on_either_side_of_the_cpu_are_replayed(gpu, rng):
    session = gpu.load(NETWORK, fallback=True, exclude_ops="Softmax")
    for _ in range(4):
        check_run(session, NETWORK, x=random_array(rng, [2, 3]))


def test_callers_with_changing_shapes_get_their_own_answers(gpu, rng):
    model = encoder()
    session, on_cpu = gpu.load(model), make_session(model)
    ids = [rng.integers(1000, size=[1, length]) for length in rng.integers(1, 5, 40)]
    feeds = [{"input_ids": x, "attention_mask": np.ones_like(x)} for x in ids]
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(session.run, [None] * len(feeds), feeds))
    for (y,), feed in zip(results, feeds, strict=True):
        assert_same(y, on_cpu.run(None, feed)[0], atol=1e-5)
    assert gpu.counts()["replays"] > 0


# ---- Memory and streams ----


def test_a_large_tensor_crosses_in_pieces(gpu, rng):
    check_run(gpu.load(NEG), NEG, x=random_array(rng, [700_001]))
    assert gpu.counts()["host copies"] == 6


@pytest.mark.parametrize("name", ["memory_limit", "gpu_mem_limit"])
def test_a_run_beyond_the_limit_fails_and_spoils_nothing(gpu, rng, name):
    session = gpu.load(NEG, **{name: 1 << 20})
    for _ in range(2):
        with pytest.raises(tenon.Error, match=r"memory_limit is reached.* of its 1048576 bytes"):
            session.run(None, {"x": np.zeros(1 << 19, np.float32)})
        check_run(session, NEG, x=random_array(rng, [1000]))


def test_weights_count_towards_the_limit(gpu):
    with pytest.raises(tenon.Error, match="memory_limit is reached"):
        gpu.load(encoder(), memory_limit=10_000)


def test_a_full_gpu_says_so(gpu):
    model = parse("(float[1] x, int64[1] n) => (y) { many = Expand(x, n)  y = ReduceSum(many) }")
    session = gpu.load(model)
    with pytest.raises(tenon.Error, match=r"the GPU is out of memory.* of its 4096 MiB"):
        session.run(None, {"x": np.ones(1, np.float32), "n": ints(1 << 31)})
    check_run(session, model, x=np.ones(1, np.float32), n=ints(7))


@pytest.mark.parametrize("spell", [str, hex])
def test_sessions_share_the_users_stream_and_leave_it_alive(gpu, rng, spell):
    stream = spell(gpu.create_stream())
    for _ in range(2):
        sessions = [gpu.load(NETWORK, user_compute_stream=stream) for _ in range(2)]
        for session in sessions * 3:
            check_run(session, NETWORK, x=random_array(rng, [2, 3]))
        del sessions, session
        gpu.check_clean()


def test_one_session_uses_two_gpus(gpu, rng):
    providers = [gpu.provider(exclude_ops="Softmax"), gpu.provider(device=1, fallback=False)]
    session = make_session(NETWORK, providers=providers)
    for _ in range(3):
        check_run(session, NETWORK, x=random_array(rng, [2, 3]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": 2}, 'option "device": expected a GPU from 0 to 1, found 2'),
        ({"device": -1}, 'option "device": expected a whole number from 0 on, found "-1"'),
        ({"memory_limit": "2GB"}, 'option "memory_limit": expected a whole number'),
        ({"stream": "mine"}, 'option "stream": expected a whole number'),
    ],
)
def test_bad_options(gpu, options, cause):
    with pytest.raises(tenon.Error, match=cause):
        gpu.load(NEG, **options)


def test_a_refusal_gives_its_reason(gpu):
    with pytest.raises(tenon.Error, match=r'emulated: input "x0": .* found float64'):
        gpu.load(op_model("Neg", [np.ones(2)])[0])


# ---- Bad input that only the device sees ----

TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "bad", "cause"),
    [
        ("Gather", [TABLE, ints(2)], ints(3), "input 1: expected numbers from -3 to 2, found 3"),
        ("GatherElements", [TABLE, ints([1, 0])], ints([0, -4]), "from -3 to 2, found -4"),
        ("GatherND", [TABLE, ints([2, 1])], ints([1, 2]), "from -2 to 1, found 2"),
        ("ScatterND", [TABLE, ints([1]), TABLE[:1]], ints([2**40]), "found 1099511627776"),
        ("Div", [ints(6, 7), ints(2, 3)], ints(2, 0), "integer division by zero"),
    ],
)
def test_a_fault_names_its_node_even_in_a_replay(gpu, op, inputs, bad, cause):
    model, feeds = op_model(op, inputs, name="culprit")
    model.graph.node[0].output[0] = "found"
    model.graph.node.add(op_type="Concat", input=["found", "found"], output=["y0"])
    model.graph.node[1].attribute.add(name="axis", type=2, i=0)
    session = gpu.load(model)
    for _ in range(2):
        with pytest.raises(tenon.InvalidArgument, match=f'{op} "culprit": .*{cause}'):
            session.run(None, feeds | {"x1": bad})
        check_run(session, model, **feeds)
    assert gpu.counts()["replays"] > 0


def test_a_fault_in_a_loop_names_its_node(gpu):
    model = parse("""(float[3, 2] table, int64 n) => (y) {
      y = Loop(n, "") <body = body (int64 i, bool go) => (bool more, float[2] row) {
        more = Identity(go)
        [culprit] row = Gather(table, i)
      }>
    }""")
    session = gpu.load(model, fallback=True)
    with pytest.raises(tenon.InvalidArgument, match=r'Gather "culprit": .* to 2, found 3'):
        session.run(None, {"table": TABLE, "n": np.array(5)})
    assert_same(session.run(None, {"table": TABLE, "n": np.array(3)})[0], TABLE)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seqlens_k": int32(7)}, "input 5: expected numbers from 0 to 6, found 7"),
        ({"seqlens_k": int32(-1)}, "input 5: expected numbers from 0 to 6, found -1"),
        ({"position_ids": ints([0, 200])}, "input 9: expected numbers from 0 to 199, found 200"),
        ({"past_key": None, "past_value": None}, "input 5: expected numbers from 0 to 1, found 6"),
    ],
)
def test_lengths_and_positions_stay_within_the_cache_and_the_tables(gpu, rng, changes, cause):
    inputs = as_list(gqa_inputs(rng, 2, [7], 5, **rotary_tables(rng)) | changes)
    model, feeds = microsoft_model(GQA, inputs, outputs=3, do_rotary=1, name="culprit", **GROUPS)
    with pytest.raises(tenon.InvalidArgument, match=f'"culprit": {cause}'):
        gpu.load(model).run(None, feeds)
