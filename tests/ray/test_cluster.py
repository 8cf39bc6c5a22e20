"""tenon.ray on two nodes."""

import json
import os
import signal
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from ray import serve

import tenon
import tenon.ray

W = np.arange(12, dtype=np.float32).reshape(4, 3)
ROWS = 2000
pytestmark = pytest.mark.usefixtures("cluster")
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import it.


def parse(text):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "test": 1]> g {text}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model


def features(ids):
    return np.asarray(ids, np.float64)[:, None] + np.arange(4)


def table(count=ROWS, blocks=40):
    dataset = ray.data.range(count, override_num_blocks=blocks)
    return dataset.map_batches(lambda batch: {"id": batch["id"], "features": features(batch["id"])})


def check_rows(rows, count=ROWS):
    rows = sorted(rows, key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(count))
    np.testing.assert_array_equal([row["y"] for row in rows], features(range(count)) @ W)


def watched(folder):
    """A session that leaves a file for each process that runs it, and takes its time."""
    folder = str(folder)

    def note(x):
        node = ray.get_runtime_context().get_node_id()
        with open(os.path.join(folder, f"{os.getpid()} {node}"), "a") as file:
            print(*x[:, 0], file=file)
        time.sleep(0.2)
        return x

    options = tenon.SessionOptions()
    options.register_operator(note, "test")
    return tenon.InferenceSession(
        parse("(float[n, 4] x) => (y) {v = test.note(x) y = MatMul(v, w)}"), options
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def run_watched(folder, disturb):
    results = tenon.ray.predict(
        table(), watched(folder), columns={"x": "features"}, batch_size=25, workers=2, num_cpus=2
    )
    with ThreadPoolExecutor(1) as pool:
        disturbed = pool.submit(disturb)
        rows = results.take_all()
        disturbed.result()
    check_rows(rows)
    return [file.name.split() for file in folder.iterdir()]


def in_mid_block(folder, node=""):
    """A worker that has just begun the first of a block's two batches, and not its first block."""
    for file in folder.glob(f"* {node}*"):
        if (lines := file.read_text().count("\n")) >= 5 and lines % 2 == 1:
            return int(file.name.split()[0])
    return None


def test_every_row_comes_once_from_two_nodes(tmp_path):
    workers = run_watched(tmp_path, lambda: None)
    assert len({node for _, node in workers}) == 2


def test_every_row_comes_once_when_a_worker_is_killed(tmp_path):
    workers = run_watched(
        tmp_path, lambda: os.kill(wait_for(lambda: in_mid_block(tmp_path)), signal.SIGKILL)
    )
    assert len(workers) == 3
    computed = [number for file in tmp_path.iterdir() for number in file.read_text().split()]
    assert len(computed) > len(set(computed)) == ROWS  # So the kill did cost work.


def predict_from_parquet(folder, column, model):
    pq.write_table(pa.table({"id": range(len(column)), "x": column}), folder / "in.parquet")
    rows = ray.data.read_parquet(str(folder / "in.parquet"))
    results = tenon.ray.predict(rows, parse(model).SerializeToString(), workers=1).take_all()
    return [row["y"] for row in sorted(results, key=lambda row: row["id"])]


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.list_(pa.list_(pa.float64()))),
        pa.large_list(pa.large_list(pa.large_list(pa.uint8()))),
        pa.list_(pa.list_(pa.list_(pa.float32(), 4), 3), 2),
    ],
    ids=["lists", "large lists", "fixed sizes"],
)
def test_a_column_of_nested_lists(tmp_path, kind):
    x = np.arange(5 * 2 * 3 * 4).reshape(5, 2, 3, 4)
    model = "(float[n, 2, 3, 4] x) => (y) {y = MatMul(x, w)}"
    found = predict_from_parquet(tmp_path, pa.array(x.tolist(), kind), model)
    np.testing.assert_array_equal(found, x @ W)


@pytest.mark.parametrize("second", [[[1, 2, 3]], None], ids=["ragged", "null"])
def test_an_uneven_row_names_its_input(tmp_path, second):
    column = pa.array([[[1, 2, 3, 4]], second])
    with pytest.raises(Exception, match=r'input "x": expected an array.*inhomogeneous'):
        predict_from_parquet(tmp_path, column, "(float[n, 1, 4] x) => (y) {y = MatMul(x, w)}")


def test_a_worker_needs_no_file(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(
        parse("(float[3, 4] features) => (y) {y = MatMul(features, w)}"),
        path,
        save_as_external_data=True,
        size_threshold=0,
    )
    results = tenon.ray.predict(table(20, 2), path, keep=["id", "features"], workers=1)
    for file in tmp_path.iterdir():
        file.unlink()
    check_rows(rows := results.take_all(), 20)  # In batches of 3, as the model demands.
    assert list(rows[0]) == ["id", "features", "y"]


@pytest.mark.parametrize(("cores", "threads"), [(0.5, 1), (3, 3)])
def test_the_threads_follow_the_cores_that_ray_assigns(cores, threads):
    recipe = tenon.ray._Recipe.of(
        tenon.InferenceSession(parse("(float[n, 4] x) => (y) {y = Neg(x)}")), None
    )
    count = ray.remote(num_cpus=cores)(lambda: recipe.open()._session.thread_count())
    assert ray.get(count.remote()) == threads


def test_strings_and_maps_are_columns_too():
    model = parse("""(string[n, 1] word) => (seq(map(string, float)) scores) {
        hard = ai.onnx.ml.LabelEncoder<
            keys_strings = ["oak"], values_floats = [3.0], default_float = 1.0>(word)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["hard"]>(hard)}""")
    words = ray.data.from_items([{"word": "oak", "id": 0}, {"word": "pine", "id": 1}])
    rows = sorted(tenon.ray.predict(words, model).take_all(), key=lambda row: row["id"])
    assert rows == [{"id": 0, "scores": {"hard": 3}}, {"id": 1, "scores": {"hard": 1}}]


def test_mistakes_are_named():
    model = parse(
        "(float[n, 4] x) => (y, total) {y = MatMul(x, w) total = ReduceSum<keepdims = 0>(x)}"
    )
    for arguments, cause in [
        ({"columns": {"z": "id"}}, r"expected inputs of \['x'\]"),
        ({"outputs": ["z"]}, "'total'"),
    ]:
        with pytest.raises(tenon.InvalidArgument, match=cause):
            tenon.ray.predict(table(), model, **arguments)
    for arguments, cause in [
        ({}, r"expected the columns \['x'\]"),
        ({"columns": {"x": "features"}}, '"total": expected 4 rows'),
    ]:
        with pytest.raises(Exception, match=cause):
            tenon.ray.predict(table(4, 1), model, workers=1, **arguments).take_all()
    with pytest.raises(tenon.InvalidArgument, match="not connected to"):
        tenon.ray.connect("127.0.0.1:1")


def post(body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open("http://127.0.0.1:8000/", body, timeout=60) as answer:
            return answer.status, json.load(answer)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_a_deployment_batches_requests_and_keeps_them_apart(tmp_path):
    serve.start(proxy_location="HeadOnly")
    try:
        handle = serve.run(
            tenon.ray.deployment(watched(tmp_path), max_batch_size=8, batch_wait_timeout_s=0.1)
        )
        feeds = [features(range(i, i + 1 + i % 3)) for i in range(16)]
        answers = [handle.remote({"x": x}) for x in feeds[:8]]
        bad = handle.remote({"x": np.zeros((1, 5))})
        answers += [handle.remote({"x": x}) for x in feeds[8:]]
        for x, answer in zip(feeds, answers, strict=True):
            np.testing.assert_array_equal(answer.result()["y"], x @ W)
        with pytest.raises(tenon.InvalidArgument, match=r"expected float32\[n, 4\]"):
            bad.result()
        (file,) = tmp_path.iterdir()
        assert len(file.read_text().splitlines()) < len(feeds)

        assert post(b'{"x": [[1, 0, 0, 0]]}') == (200, {"y": [[0, 1, 2]]})
        assert post(b'{"x": [[NaN, 0, 0, 0]]}') == (200, {"y": [["NaN"] * 3]})
        for body, cause in [
            (b"{", "Expecting"),
            (b"[]", "by name"),
            (b'{"x": [["a"]]}', "found str"),
            (b'{"x": 1}', "rows"),
        ]:
            status, answer = post(body)
            assert status == 400 and cause in answer["error"]
    finally:
        serve.shutdown()


def test_every_row_comes_once_when_a_node_is_lost(cluster, tmp_path):
    (node,) = cluster.worker_nodes

    def remove_node():
        wait_for(lambda: in_mid_block(tmp_path, node.node_id))
        cluster.remove_node(node, allow_graceful=False)

    run_watched(tmp_path, remove_node)
