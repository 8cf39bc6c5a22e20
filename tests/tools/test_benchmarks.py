"""The benchmark's method and reports, with scripted engines in place of real ones."""

import dataclasses
import json
import math
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from benchmarks import chart, costs, main, race, report, scaling, suite, worker, workloads
from benchmarks.store import Store, WorkloadError

DIGITS = Path(__file__).parents[2] / "examples/digits/model.onnx"
ANSWER = np.array([3.0, 4.0])
SETTINGS = race.Settings(list(worker.ENGINES)[:4], threads=2, rounds=3, seconds=1, tolerance=1e-4)


class Engines:
    """Takes, for an engine, what happens in each round: a time, some outputs, or an error."""

    def __init__(self, **scripts):
        self.scripts = {engine: iter(script) for engine, script in scripts.items()}
        self.jobs = []

    def __call__(self, job):
        self.jobs.append(job)
        event = next(self.scripts.get(job.engine, iter([])), 10)
        if isinstance(event, Exception):
            raise event
        ms, outputs = (10, event) if isinstance(event, list) else (event, [{"y": ANSWER}] * 2)
        return worker.Trial("1.0", outputs, ms * 10, [ms, ms, ms * 50], ms + 100)


def results_of(engines, original=None):
    comparison = race.race(
        "m", workloads.Workload(DIGITS, [{"x": ANSWER}], original), SETTINGS, engines
    )
    return {result.engine: result for result in comparison.results}


@pytest.mark.parametrize(
    ("found", "expected", "error"),
    [
        ([3.0, 4.5], [3.0, 4.0], 0.1),
        ([0.0], [0.0], 0),
        ([1e-9], [0.0], math.inf),
        ([], [], 0),
        ([math.nan, 4.0], [3.0, 4.0], math.inf),
        ([3.0, 4.0], [math.nan, 4.0], math.inf),
        ([math.nan, -math.inf, 5.0], [math.nan, -math.inf, 4.0], 0.25),
        ([math.inf], [-math.inf], math.inf),
        ([[3.0, 4.0]], [3.0, 4.0], math.inf),
        ([3, 4], [3.0, 4.0], math.inf),
        (np.uint8([1]), np.uint8([2]), 0.5),
        (2.0, 4.0, 0.5),
        (["a"], ["a"], 0),
        (["a"], ["b"], math.inf),
        (None, [1.0], math.inf),
    ],
)
def test_relative_error(found, expected, error):
    assert race.relative_error(found, expected) == pytest.approx(error)


def test_engines_take_turns_to_go_first_with_equal_threads():
    engines = Engines()
    results_of(engines)
    order = [SETTINGS.engines.index(job.engine) for job in engines.jobs]
    assert order == [0, 1, 2, 3, 1, 2, 3, 0, 2, 3, 0, 1]
    assert {job.threads for job in engines.jobs} == {2}


def test_figures_are_medians_and_speed_is_against_the_reference():
    tenon = results_of(Engines(tenon=[4, 90, 5], onnxruntime=[10, 11, 1]))["tenon"]
    assert tenon.round_medians_ms == [4, 90, 5]
    assert (tenon.median_ms, tenon.speed, tenon.first_result_ms, tenon.peak_mib) == (5, 2, 50, 105)


@pytest.mark.parametrize("last", [{"y": ANSWER * 1.001}, {"y": ANSWER * math.nan}, {}])
def test_one_wrong_answer_in_any_round_leaves_no_time(last):
    results = results_of(Engines(tenon=[1, 1, [{"y": ANSWER}, last]]))
    assert results["tenon"].problem == "wrong answer"
    assert results["tenon"].median_ms is results["tenon"].speed is None
    assert results["openvino"].median_ms == 10


def test_a_quantised_model_may_lose_little_more_than_it_does_on_the_reference():
    def off(factor):
        return [[{"y": ANSWER * factor}]] * SETTINGS.rounds

    engines = Engines(onnxruntime=off(1.1), tenon=off(0.88), openvino=off(1.13))
    results = results_of(engines, original=Path("float32.onnx"))
    assert engines.jobs[-1].model == Path("float32.onnx")
    assert results["onnxruntime"].errors == {"y": pytest.approx(0.1)}
    assert (results["tenon"].problem, results["openvino"].problem) == (None, "wrong answer")


def test_the_summary_is_against_the_better_peer_of_each_model():
    def comparison(model, **times):
        return race.Comparison(model, {}, [race.Result(e, median_ms=t) for e, t in times.items()])

    comparisons = [
        comparison("a", tenon=1, onnxruntime=9, openvino=8),
        comparison("b", tenon=4, onnxruntime=2, openvino=None),
        comparison("c", tenon=None, onnxruntime=2),
    ]
    assert "run time: 2.00x over 2 models; least for b, 0.50x" in report._summary(comparisons)[-1]


def test_callers_share_the_feeds_and_each_run_has_a_time():
    seen = []
    job = worker.Job("tenon", DIGITS, 1, [], seconds=0.05, callers=3)
    run_ms, rate = worker._call_together(seen.append, ["a", "b"], job)
    assert len(run_ms) == len(seen)
    assert seen.count("a") - seen.count("b") in (0, 1)
    assert rate <= len(seen) / job.seconds


def test_the_cache_is_filled_before_the_rounds():
    engines = Engines(**{race.CACHED: [900, 1, 1, 1]})
    settings = dataclasses.replace(SETTINGS, engines=[race.REFERENCE, race.CACHED])
    comparison = race.race("m", workloads.Workload(DIGITS, [{"x": ANSWER}]), settings, engines)
    assert comparison.results[1].round_medians_ms == [1, 1, 1]


def test_bfloat16_races_on_request_and_may_be_less_exact():
    assert main.main([str(DIGITS)], engines := Engines()) == 0
    assert race.BF16 not in {job.engine for job in engines.jobs}
    for factor, status in ((1.01, 0), (1.1, 1)):
        engines = Engines(**{race.BF16: [[{"y": ANSWER * factor}]]})
        assert main.main([str(DIGITS), "--bf16"], engines) == status


def test_the_cost_of_a_node_leaves_out_that_of_the_call():
    engines = Engines(tenon=[1] * 3 + [1.1] * 3, onnxruntime=[5] * 3 + [5.6] * 3)
    found = costs.node_nanoseconds(costs.CHAINS["unfused"], SETTINGS, engines)
    assert found == pytest.approx({"tenon": 50, "onnxruntime": 300})


def test_the_chart_is_current():
    speeds = chart.read_speeds()
    assert list(speeds) == list(suite.NAMED)
    assert chart.CHART.read_text() == chart.draw(speeds), "run python3 -m benchmarks.chart"


def test_an_engine_that_fails_drops_out():
    engines = Engines(openvino=[1, worker.EngineError("no such operator")])
    results = results_of(engines)
    assert results["openvino"] == race.Result("openvino", problem="failed: no such operator")
    assert results["tenon"].median_ms == 10
    assert [job.engine for job in engines.jobs].count("openvino") == 2


def test_accuracy_judges_each_feed_of_one_session():
    engines = Engines(tenon=[[{"y": ANSWER}, {"y": ANSWER * 2}]])
    comparisons = race.check_accuracy(
        "m", workloads.Workload(DIGITS, [{"x": ANSWER}] * 2), SETTINGS, engines
    )
    assert [each.results[0].errors for each in comparisons] == [{"y": 0}, {"y": 1}]
    assert [each.results[0].problem for each in comparisons] == [None, "wrong answer"]
    assert [len(job.feeds) for job in engines.jobs] == [2, 2, 2, 2]


def test_table(capsys):
    engines = Engines(tenon=[5, 4, 6], openvino=[[{"y": ANSWER * 2}]])
    assert main.main([str(DIGITS), "--rounds=3"], engines) == 0
    text = re.sub(" +", " ", capsys.readouterr().out)
    assert "pixels [1, 1, 8, 8]" in text
    assert "tenon 5.000 4.00-6.00 2.00x 50 105 y 0.0e+00\n" in text
    assert "openvino - - - - - y 1.0e+00; wrong answer\n" in text


def test_the_speed_that_openvino_keeps_inside_tenon(capsys):
    engines = Engines(**{"openvino": [9, 9, 50], "tenon-openvino": [10, 1, 10]})
    assert main.main([str(DIGITS), "--rounds=3"], engines) == 0
    assert "tenon-openvino keeps 90.0% of openvino's speed." in capsys.readouterr().out
    assert main.main([str(DIGITS)], Engines(**{"tenon-openvino": [[{}]]})) == 1
    assert "keeps" not in capsys.readouterr().out


def test_json_and_exit_status_when_tenon_is_wrong(capsys):
    arguments = [str(DIGITS), "--json", "--without=openvino", "--threads=3"]
    assert main.main(arguments, Engines(tenon=[[{}]])) == 1
    document = json.loads(capsys.readouterr().out)
    tenon, reference, *_ = document["comparisons"][0]["results"]
    assert (tenon["errors"], tenon["median_ms"], reference["speed"]) == ({"y": None}, None, 1)
    assert document["settings"]["threads"] == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("resnet5", 'or an ONNX file, found "resnet5"'),
        (__file__, "as an ONNX model"),
        (str(DIGITS), "onnxruntime gave no answer to compare: refused"),
    ],
)
def test_a_race_that_cannot_be_held_says_why(model, message, capsys):
    assert main.main([model], Engines(onnxruntime=[worker.EngineError("refused")])) == 2
    assert message in capsys.readouterr().err


def test_a_failed_export_leaves_no_model(tmp_path):
    with pytest.raises(WorkloadError, match="cannot export resnet50"):
        suite.load("resnet50", suite.Request(Store(tmp_path, Path("false"))))
    assert not list(tmp_path.iterdir())


def test_made_up_inputs(tmp_path):
    model = tmp_path / "model.onnx"
    text = """g (int64[n, t] ids, int64[n, t] mask, float[n, 3, h, ?] x, float[1] w) => (float y)
              <float[1] w = {1}> { y = Identity(w) }"""
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text), model)
    with pytest.raises(WorkloadError, match="--dim h=N"):
        workloads.random_feed(model, {})

    feed = workloads.random_feed(model, {"h": 5, "x:3": 7})
    assert {name: (value.dtype.name, value.shape) for name, value in feed.items()} == {
        "ids": ("int64", (1, 128)),
        "mask": ("int64", (1, 128)),
        "x": ("float32", (1, 3, 5, 7)),
    }
    assert feed["mask"].all()
    assert set(feed["ids"].flat) == {0, 1}


@pytest.mark.parametrize("name", scaling.FAMILIES)
def test_a_family_of_graphs_has_as_many_nodes_as_asked(name):
    model = scaling.model_of(scaling.FAMILIES[name], 400)
    outer = model.graph.node
    inner = [node for holder in outer for x in holder.attribute for node in x.g.node]
    assert 400 <= len(outer) + len(inner) <= 402


@pytest.mark.parametrize(
    ("large", "is_within"),
    [((15, 30), True), ((15.1, 20), False), ((10, 31), False), (None, False)],
)
def test_both_time_and_memory_must_grow_within_the_bound(large, is_within):
    assert scaling.growth(large and [scaling.Cost(1, 2), scaling.Cost(*large)])[1] == is_within
