"""plugins/tensorrt but for its calls into the SDK: options, profiles, the cache and sharing.

The provider "builder" is that code on the emulated GPU, with a toolkit that builds chains of Neg.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same, make_session, parse

import tenon

FREE = parse("(float[n, 2] x) => (y) { y = Neg(x) }")
FIXED = parse("(float[3, 2] x) => (y) { y = Neg(x) }")
PROFILE = {"min_shapes": "x:2x2", "opt_shapes": "x:3x2", "max_shapes": "x:9x2"}


def load(gpu, model, **options):
    return make_session(model, providers=[gpu.provider("builder", fallback=False, **options)])


def check_run(session, rows):
    x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
    assert_same(session.run(None, {"x": x})[0], -x)


def engines_built(gpu, model, *sizes, **options):
    gpu.counts()
    session = load(gpu, model, **options)
    for rows in sizes:
        check_run(session, rows)
    return gpu.counts()["engines"]


def test_known_shapes_are_built_at_load(gpu):
    assert engines_built(gpu, FIXED) == 1
    assert engines_built(gpu, FIXED, 3, 3, 3) == 1
    assert engines_built(gpu, FREE) == 0


def test_a_profile_grows_by_doubling(gpu):
    assert engines_built(gpu, FREE, *range(1, 65), *range(1, 65)) == 7


def test_a_profile_with_room_that_cannot_be_built_gives_way_to_a_tight_one(gpu):
    session = load(gpu, FREE)
    check_run(session, 1)
    check_run(session, 100)
    with pytest.raises(tenon.Error, match="the builder finds the input too long"):
        check_run(session, 101)
    check_run(session, 50)


def test_the_users_profile_is_built_once_and_kept_to(gpu):
    theirs = {f"trt_profile_{name}": shapes for name, shapes in PROFILE.items()}
    assert engines_built(gpu, FREE, 2, 9, 5, **theirs) == 1
    with pytest.raises(tenon.Error, match=r'"x": expected a shape from \[2, 2\] to \[9, 2\]'):
        check_run(load(gpu, FREE, **PROFILE), 10)


def test_callers_go_on_while_the_engine_is_replaced(gpu, rng):
    session = load(gpu, FREE)
    sizes = np.sort(rng.integers(1, 64, 60)).tolist()
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(check_run, [session] * len(sizes), sizes))


def test_the_gpu_provider_takes_the_rest_with_no_copy_between_them(gpu):
    model = parse("(float[3, 2] x) => (y) { a = Neg(x)  b = Abs(a)  y = Neg(b) }")
    providers = [gpu.provider("builder"), gpu.provider(fallback=False)]
    session = make_session(model, providers=providers)
    names = [step.name for step in session.steps()]
    assert names == ["CopyToDevice", "TensorRT", "Abs", "TensorRT", "CopyToHost"]
    for _ in range(3):
        check_run(session, 3)
    with pytest.raises(tenon.Error, match="the parser knows no Abs"):
        load(gpu, model)


# ---- The cache ----


def test_an_engine_is_found_again_with_the_profile_that_it_reached(gpu, tmp_path):
    assert engines_built(gpu, FREE, 1, 7, cache=tmp_path / "new/folder") == 2
    assert engines_built(gpu, FREE, 8, 2, cache=tmp_path / "new/folder") == 0
    assert len(list(tmp_path.glob("new/folder/*"))) == 1


def test_the_key_holds_the_model_the_gpu_the_version_and_the_options(gpu, tmp_path, monkeypatch):
    def built(model=FREE, **options):
        return engines_built(gpu, model, 3, cache=tmp_path, **options)

    assert (built(), built()) == (1, 0)
    assert built(parse("(float[n, 2] x) => (y) { a = Neg(x)  b = Neg(a)  y = Neg(b) }")) == 1
    for options in ({"device": 1}, {"fp16": 1}, {"bf16": 1}, {"tf32": 1}, {"level": 5}, PROFILE):
        assert (built(**options), built(**options)) == (1, 0), options
    assert built(workspace=1 << 20) == 1
    assert built(memory_limit=1 << 20) == 0
    monkeypatch.setenv("STAND_IN_FAULT", "upgrade")
    assert built() == 1


def test_a_damaged_entry_is_rebuilt(gpu, tmp_path):
    engines_built(gpu, FIXED, cache=tmp_path)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    for damaged in (b"", whole[:30], whole[:-1], whole + b"0", *flipped):
        entry.write_bytes(damaged)
        assert engines_built(gpu, FIXED, 3, cache=tmp_path) == 1
        assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_only_warns(gpu, tmp_path, capfd):
    (tmp_path / "file").touch()
    assert engines_built(gpu, FIXED, 3, cache=tmp_path / "file/cache") == 1
    assert f"cannot write {tmp_path}/file/cache" in capfd.readouterr().err


def test_onnx_runtimes_names_for_the_cache(gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(gpu, FIXED, trt_engine_cache_enable=False, trt_engine_cache_path="off")
    load(gpu, FIXED, trt_engine_cache_enable=True, trt_engine_cache_prefix="mine_")
    assert [(path.name[:5], path.suffix) for path in tmp_path.iterdir()] == [("mine_", ".engine")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"level": 6}, 'option "level": expected 0 to 5, found 6'),
        ({"cache_prefix": "../x"}, "expected no slash"),
        ({"trt_engine_cache_enable": "maybe"}, "expected true or false"),
        ({"min_shapes": "x:1x2"}, "expected the same inputs and ranks in all three"),
        (PROFILE | {"opt_shapes": "x:10x2"}, "sizes that do not fall"),
        (PROFILE | {"min_shapes": "2x2"}, 'option "min_shapes": expected a name and a shape'),
        (PROFILE | {"min_shapes": "x:2x"}, "expected a name and a shape"),
        (PROFILE | {"max_shapes": "x:9x2,x:9x2"}, '"x" is named twice'),
        (PROFILE | {"max_shapes": "x:9x3"}, r'input "x" cannot have the shape \[9, 3\]'),
    ],
)
def test_bad_options(gpu, options, cause):
    with pytest.raises(tenon.Error, match=cause):
        load(gpu, FREE, **options)
