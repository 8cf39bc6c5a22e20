"""The compile cache: what it keeps, when it is not believed, and how large it grows."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import make_model, node, random_array

import tenon

MIB = 1 << 20
IDS = {"ids": np.array([3, 500])}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "caché folder"


@pytest.fixture
def new_model(rng, tmp_path):
    """Writes a model with a table and a packed matrix of 1 MiB each. Gives its path and answer."""

    def write(name="model.onnx", table=None, **saving):
        table = random_array(rng, [512, 512]) if table is None else table
        matrix = random_array(rng, [512, 512])
        nodes = [node("Gather", ["t", "ids"], ["x"]), node("MatMul", ["x", "m"], ["y"])]
        onnx.save(
            make_model(nodes, IDS, constants={"t": table, "m": matrix}), tmp_path / name, **saving
        )
        return tmp_path / name, table[IDS["ids"]] @ matrix

    return write


def open_session(path, cache, limit=None, providers=("cpu",)):
    options = tenon.SessionOptions()
    options.add_session_config_entry("tenon.cache", str(cache))
    if limit is not None:
        options.add_session_config_entry("tenon.cache_limit", str(limit))
    return tenon.InferenceSession(path, options, list(providers))


def assert_answers(session, expected):
    np.testing.assert_allclose(session.run(None, IDS)[0], expected, atol=1e-3)


def entries(cache):
    """Each file's inode, which is another once it has been written again."""
    return {file: file.stat().st_ino for file in sorted(cache.glob("tenon-weights/*"))}


def mapped(cache):
    lines = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines())
    return {int(fields[4]) for fields in lines if str(cache) in fields[-1]}


def test_weights_are_written_once_and_mapped_for_as_long_as_their_session_lives(new_model, cache):
    path, expected = new_model()
    first = None
    for source in (path, path, path.read_bytes()):
        session = open_session(source, cache)
        assert_answers(session, expected)
        first = first or entries(cache)
        assert (entries(cache), mapped(cache)) == (first, set(first.values()))
        del session
        assert (len(first), mapped(cache)) == (2, set())


@pytest.mark.parametrize("saving", [{}, {"save_as_external_data": True, "location": "data"}])
def test_other_weights_in_the_same_file_have_other_entries(rng, new_model, cache, saving):
    table = random_array(rng, [512, 512])
    for count in (2, 3):  # The table is the same.
        (cache.parent / "data").unlink(missing_ok=True)
        path, expected = new_model(table=table, **saving)
        os.utime(path, (0, 0))
        assert_answers(open_session(path, cache), expected)
        assert len(entries(cache)) == count


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_the_weights_of_a_file_that_has_settled_are_read_once(rng, new_model, cache):
    def opens_without_reading():
        before = bytes_read()
        assert_answers(open_session(path, cache), expected)
        return bytes_read() - before < MIB

    def settle():
        time.sleep(2.05)

    table = random_array(rng, [512, 512])
    path, expected = new_model(table=table)
    settle()
    assert [opens_without_reading() for _ in range(2)] == [False, True]

    [digests] = cache.glob("tenon-digests/*")
    text = digests.read_bytes()
    digests.write_bytes(text[:32] + text[96:128] + text[64:96] + text[32:64] + text[128:])
    assert [opens_without_reading() for _ in range(2)] == [False, True]

    # Only the end of one weight changes, and the file keeps its inode, size and time.
    facts, row = path.stat(), table[IDS["ids"][1]]
    path.write_bytes(path.read_bytes().replace(row.tobytes(), (-row).tobytes()))
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    expected[1] *= -1
    assert not opens_without_reading()
    settle()
    assert [opens_without_reading() for _ in range(2)] == [False, True]


def test_another_instruction_set_has_another_entry(new_model, cache, monkeypatch):
    path, expected = new_model()
    for cap in ("", "portable"):
        monkeypatch.setenv("TENON_CPU_ISA", cap)
        assert_answers(open_session(path, cache), expected)
    assert len(entries(cache)) == 3


DAMAGES = {
    "empty": lambda data, other: b"",
    "cut": lambda data, other: data[:-1],
    "longer": lambda data, other: data + b"\0",
    "one bit": lambda data, other: data[:6200] + bytes([data[6200] ^ 64]) + data[6201:],
    "zeros": lambda data, other: bytes(len(data)),
    "another's": lambda data, other: other,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_written_again(new_model, cache, damage):
    path, expected = new_model()
    open_session(path, cache)
    sound = {file: file.read_bytes() for file in entries(cache)}
    for (file, data), other in zip(sound.items(), reversed(sound.values()), strict=True):
        file.write_bytes(DAMAGES[damage](data, other))
    assert_answers(open_session(path, cache), expected)
    assert {file: file.read_bytes() for file in entries(cache)} == sound


def test_the_entries_that_were_used_longest_ago_go_and_their_sessions_stay_right(new_model, cache):
    models = [new_model(f"{i}.onnx") for i in range(3)]
    sessions, owned = [], []
    for age, (path, _) in enumerate(models[:2]):
        sessions.append(open_session(path, cache, 5))
        owned.append(entries(cache).keys() - set().union(*owned))
        for file in owned[-1]:
            os.utime(file, (age, age))
    (cache / "notes.txt").write_bytes(bytes(9 * MIB))
    open_session(models[0][0], cache, 5)
    sessions.append(open_session(models[2][0], cache, 5))
    assert len(entries(cache)) == 4
    assert (owned[0] <= entries(cache).keys(), owned[1] & entries(cache).keys()) == (True, set())
    assert (cache / "notes.txt").exists()
    shutil.rmtree(cache)
    for session, (_, expected) in zip(sessions, models, strict=True):
        assert_answers(session, expected)


def test_a_model_beyond_the_limit_keeps_a_part_and_does_not_churn(new_model, cache):
    path, expected = new_model()
    open_session(path, cache, 2)
    first = entries(cache)
    assert_answers(open_session(path, cache, 2), expected)
    assert (len(first), entries(cache)) == (1, first)
    with pytest.raises(tenon.InvalidArgument, match=r'tenon\.cache_limit: .* MiB, found "2G"'):
        open_session(path, cache, "2G")


PROGRAM = """
import os, resource, signal, sys, numpy, tenon
print(tenon.InferenceSession("model.onnx").run(None, {"ids": numpy.array([3, 500])})[0].sum())
"""


def start(cache, program=PROGRAM):
    environment = os.environ | {"TENON_CACHE": str(cache), "TENON_LOG": "info"}
    environment["PYTHONPATH"] = str(Path(tenon.__file__).parents[1])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", program], env=environment, cwd=cache.parent, **pipes
    )


def finish(process, expected):
    """Gives its log."""
    output, log = process.communicate()
    assert process.returncode == 0, log
    assert float(output) == pytest.approx(expected.sum(), abs=0.1)
    return log


def test_workers_that_start_together_leave_one_set_of_entries(new_model, cache):
    _, expected = new_model()
    for process in [start(cache) for _ in range(4)]:
        assert "warning" not in finish(process, expected)
    assert len(entries(cache)) == 2
    assert "found 2 weights, wrote 0" in finish(start(cache), expected)


def test_a_folder_that_cannot_be_made_warns_once(new_model, cache):
    _, expected = new_model()
    cache.write_text("a file")
    assert finish(start(cache), expected).count("going on without writing") == 1


def test_a_full_disk_warns_and_leaves_nothing(new_model, cache):
    _, expected = new_model()
    limiting = "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))\nprint("
    assert "File too large" in finish(start(cache, PROGRAM.replace("print(", limiting)), expected)
    assert entries(cache) == {}


def test_a_provider_with_a_cache_of_its_own_gets_a_folder(new_model, cache, build_dir, tmp_path):
    if not (build_dir / "lib/tenon/plugins/libtenon_openvino.so").exists():
        pytest.skip("built without openvino")
    path, expected = new_model()
    assert_answers(
        open_session(path, cache, providers=[("openvino", {"cache": tmp_path / "own"})]), expected
    )
    assert [*cache.glob("tenon-providers/openvino/*")] == []
    for _ in range(2):
        assert_answers(open_session(path, cache, providers=["openvino"]), expected)
        assert [*cache.glob("tenon-providers/openvino/*")] != []
    for entry in cache.glob(
        "tenon-providers/openvino/*"
    ):  # Now it can be neither read nor removed.
        entry.unlink()
        (entry / "folder").mkdir(parents=True)
    assert_answers(open_session(path, cache, providers=["openvino"]), expected)
