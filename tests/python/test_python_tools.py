"""What the Python package has beyond onnxruntime's interface."""

import html.parser
import re
import shutil
import unittest
import warnings
from pathlib import Path

import child
import ml_dtypes
import numpy as np
import onnx
import onnx.backend.test
import pytest
from harness import assert_same, make_session, node, parse
from installed import ROOT

import tenon
import tenon.backend
from tenon.transformers.io_binding_helper import TypeHelper

X = np.float32([[1, -2, 3], [0, 5, -6]])
MODEL = parse("(float[n, 3] x) => (y) {[first] a = Relu(x) [second] y = Softmax(a)}")


def test_providers_has_what_the_command_lists(cli):
    listed = [
        vars(plugin) | {"options": [vars(one) for one in plugin.options]}
        for plugin in tenon.providers()
    ]
    expected = cli.json("providers")
    assert "cpu" in [plugin["name"] for plugin in expected]
    for plugin in expected:
        del plugin["shadows"]
        assert plugin in listed


def test_an_entry_point_adds_a_folder_without_importing_or_restarting(tmp_path, build_dir):
    package = tmp_path / "site/acme/plugins"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("raise SystemExit('imported')")
    shutil.copy(build_dir / "tests/plugins/libtenon_plain.so", package)
    (tmp_path / "acme-1.dist-info").mkdir()
    entries = "[console_scripts]\r\na = b:c\r\n\r\n[tenon.plugins]\r\n"
    entries += "# Ours.\r\nplain = acme.plugins\r\ngone=gone\r\n"
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_bytes(entries.encode())
    program = """
        import os, sys, tenon
        sys.path[0] = os.path.abspath("site")
        has_it = lambda: any(one.name == "plain" and one.available for one in tenon.providers())
        print(has_it())
        os.rename("acme-1.dist-info", "site/acme-1.dist-info")
        os.utime("site", ns=(1, 1))  # A file system's clock may not have moved on.
        print(has_it())
    """
    assert child.run(tmp_path, program).split() == ["False", "True"]


class Frames(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def test_explain_gives_text_data_and_a_picture(simulator, tmp_path):
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    model.graph.node[0].name = name = '"></iframe><script>alert(1)</script>'
    providers = [("simulated", {"exclude_ops": "Softmax,Tanh"})]
    for subject, more in [
        (model, {"providers": providers}),
        (make_session(model, providers=providers), {}),
    ]:
        explanation = tenon.explain(subject, {"x": X}, seconds=0, **more)
        taken = {one["name"]: one["provider"] for one in explanation.data["nodes"]}
        assert taken == {name: "simulated", "second": "cpu"}
    assert explanation.data["timing"]["latency_ms"] > 0
    assert "exclude_ops" in str(explanation) and "Wrote" not in str(explanation)
    ((tag, attributes),) = Frames(explanation._repr_html_()).tags
    assert (tag, attributes["srcdoc"]) == ("iframe", explanation.html)
    explanation.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text() == explanation.html
    unrun = tenon.explain(model, run=False, dims={"n": 2})
    assert (unrun.data["timing"], unrun.data["model"]) == (None, "model.onnx")


def test_explain_knows_a_registered_plugin(tmp_path, build_dir):
    onnx.save(MODEL, tmp_path / "-m.onnx")
    shutil.copy(build_dir / "tests/plugins/libtenon_plain.so", tmp_path / "mine.so")
    program = """
        import tenon
        tenon.register_plugin_file("mine.so")
        print(tenon.explain("-m.onnx", providers=["plain"], run=False).data["providers"])
    """
    assert child.run(tmp_path, program) == "['plain', 'cpu']"


def test_verify_finds_the_wrong_node(simulator):
    assert tenon.verify(MODEL, {"x": X.astype(">f4")}, providers=["simulated"], inner=True)
    result = tenon.verify(MODEL, dims={"n": 2}, providers=[("simulated", {"wrong": "Softmax"})])
    assert not result and not result.passed
    assert [one["name"] for one in result.data["findings"][0]["nodes"]] == ["second"]
    assert 'First difference: Softmax "second"' in str(result)


def test_verify_takes_expected_values_and_any_inputs():
    model = parse(
        "(bfloat16[n] file, string[1] s) => (y, t) {y = Cast<to = 1>(file) t = Identity(s)}"
    )
    inputs = {"file": np.array([1.5, -np.inf], ml_dtypes.bfloat16), "s": np.array(["é"])}
    expect = {"y": np.float32([1.5, -np.inf]), "t": ["é"]}
    assert tenon.verify(model, inputs, expect=expect, allow_non_finite=True)
    off = expect | {"y": np.float32([1.6, -np.inf])}
    assert not tenon.verify(model, inputs, expect=off, allow_non_finite=True)
    assert tenon.verify(model, inputs, expect=off, allow_non_finite=True, atol=0.2)


def test_their_errors_are_raised():
    with pytest.raises(tenon.Error, match=r"expected float32\[n, 3\], found float64"):
        tenon.verify(MODEL, {"x": X.astype(float)})
    with pytest.raises(tenon.Error, match=r"absent\.onnx"):
        tenon.explain("absent.onnx")
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    with pytest.raises(tenon.InvalidArgument, match="another process"):
        tenon.explain(tenon.InferenceSession(MODEL, options))


def test_onnxs_own_runner_accepts_the_backend():
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(tenon.backend, __name__)
    cases = runner.test_cases
    names = [
        "test_add_cpu",
        "test_sequence_insert_at_back_cpu",
        "test_string_concat_cpu",
        "test_identity_opt_cpu",
    ]
    result = unittest.TestSuite(map(cases["OnnxBackendNodeModelTest"], names)).run(
        unittest.TestResult()
    )
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (4, [], [], [])


def test_the_backend_runs_models_and_nodes():
    model = parse("(float[n, 3] x) => (y) {y = Neg(x)}")
    prepared = tenon.backend.prepare(model, intra_op_num_threads=1)
    assert prepared.session.get_session_options().intra_op_num_threads == 1
    for inputs in (X, [X], {"x": X}):
        assert_same(prepared.run(inputs)["y"], -X)
    with pytest.raises(tenon.InvalidArgument, match="found 2 values"):
        prepared.run([X, X])
    (y,) = tenon.backend.run_node(node("Clip", ["x", "", "most"], ["y"]), [X, np.float32(1)])
    assert_same(y, np.minimum(X, 1))
    (y,) = tenon.backend.run_node(node("Clip", ["x"], ["y"], max=1.0), [X], opset_version=6)
    assert_same(y, np.minimum(X, 1))
    assert tenon.backend.is_compatible(model)
    assert not tenon.backend.is_compatible(parse("(float[1] x) => (y) {y = local.Absent(x)}"))
    assert not tenon.backend.supports_device("TPU")


def test_the_manuals_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"^```python\n(.*?)^```$", Path("docs/python.md").read_text(), re.M | re.S)
    assert len(blocks) >= 4
    exec("\n".join(blocks), {})


def test_type_helper():
    session = make_session(parse("(int64[1] i) => (y) {y = Cast<to = 9>(i)}"))
    assert TypeHelper.get_io_numpy_type_map(session) == {"i": np.int64, "y": bool}
    assert TypeHelper.get_io_onnx_type_map(session) == {"i": 7, "y": 9}
    assert TypeHelper.get_output_type(session, "y") == "tensor(bool)"
    with pytest.raises(ValueError, match='found "y"'):
        TypeHelper.get_input_type(session, "y")
