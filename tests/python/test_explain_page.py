"""The page of `tenon explain --html`: what it holds, and how its scripts lay a graph out."""

import base64
import hashlib
import json
import subprocess
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from harness import make_model, node

HERE = Path(__file__).parent
X = np.zeros((4, 4), np.float32)
AWKWARD_NAMES = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "\"'`${x}\\",
    "\x1b[2J\n\u202e\u2028",
    "__proto__",
    "constructor/__proto__/toString",
    "@REPORT@",
    "not-utf-8:??",
]
NESTED_BODIES = """<ir_version: 10, opset_import: ["": 21]>
g (int64 n, bool c, float[4] x) => (float[4] y, float[?, 4] all) {
    a = Softmax(x)
    y, all = Loop(n, c, a) <
    body = b (int64 i, bool go, float[4] s) => (bool on, float[4] t, float[4] u) {
        on = Not(go)
        t = If(go) <then_branch = p () => (float[4] v) { w = Add(s, a) v = Hardmax(w) },
                    else_branch = q () => (float[4] v) { v = Identity(x) }>
        u = Mul(t, x)
    }>
}"""


class Page(HTMLParser):
    """`elements` has the tag, the attributes and the text of each."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes), []))

    def handle_data(self, data):
        if self.cdata_elem:
            self.elements[-1][2].append(data)

    def texts(self, wanted):
        return ["".join(text) for tag, _, text in self.elements if tag == wanted]


@pytest.fixture
def awkward(cli):
    values = ["x", *AWKWARD_NAMES]
    nodes = [node("Softmax", [values[i]], [name], name=name) for i, name in enumerate(values[1:])]
    model = make_model(nodes, {"x": X}).SerializeToString()
    return cli.write("m.onnx", model.replace(b":??", b":\xff\xc0"))


def test_names_stay_text(cli, awkward):
    report = cli.json("explain", awkward, "--runs", "1", "--html", "page.html")
    expected = [name.replace("?", "\ufffd") for name in AWKWARD_NAMES]
    assert [n["name"] for n in report["nodes"]] == expected
    data, _ = Page((cli.folder / "page.html").read_text("ascii")).texts("script")
    assert "<" not in data
    assert json.loads(data) == report

    text = cli.text("explain", awkward, "--no-run", "--nodes")
    assert r"\x1b[2J\x0a\xe2\x80\xae\xe2\x80\xa8" in text
    assert r"not-utf-8:\xff\xc0" in text


def test_the_page_allows_only_its_own_script_and_style(cli, awkward):
    cli.write("page.html", "an older page")
    assert "Wrote page.html" in cli.text("explain", awkward, "--no-run", "--html", "page.html")
    assert sorted(path.name for path in cli.folder.iterdir()) == ["m.onnx", "page.html"]
    page = Page((cli.folder / "page.html").read_text())
    (policy,) = [a["content"] for _, a, _ in page.elements if "http-equiv" in a]
    rules = dict(rule.split(maxsplit=1) for rule in policy.split(";"))
    assert rules["default-src"] == "'none'"
    for tag in ("script", "style"):
        digest = hashlib.sha256(page.texts(tag)[-1].encode()).digest()
        assert rules[f"{tag}-src"] == f"'sha256-{base64.b64encode(digest).decode()}'"
    assert not any({"src", "href", "style"} & set(a) for _, a, _ in page.elements)


@pytest.fixture
def pictures(cli, build_dir):
    """Lays out reports with the page's own scripts, and has explain_layout.js check them."""
    cli.environment["TENON_PLUGIN_PATH"] = str(build_dir / "tests/plugins")
    folder = HERE.parents[1] / "cli/explain/page"
    files = [folder / f"{name}.js" for name in ("graph", "groups", "layout", "words")]
    script = "\n".join(file.read_text() for file in [*files, HERE / "explain_layout.js"])

    def lay_out(*reports):
        command = ["node", cli.write("check.cjs", script)]
        result = subprocess.run(
            command,
            cwd=cli.folder,
            env={"PATH": cli.environment["PATH"]},
            input=json.dumps(reports),
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return lay_out


def explain(cli, nodes, inputs, *options, outputs=None):
    model = make_model(nodes, dict.fromkeys(inputs, X), outputs)
    return cli.json("explain", cli.write("m.onnx", model), "--no-run", *options)


def layers(count, name):
    """Each has a residual connection, and reads the one mask."""
    for i in range(count):
        x, a, b, c = (f"{letter}{i}" for letter in "xabc")
        yield node("MatMul", [x, "mask"], [a], name=name(i, "mix"))
        yield node("Softmax", [a], [b], name=name(i, "soft"))
        yield node("Hardmax", [b], [c], name=name(i, "hard"))
        yield node("Concat", [c, x], [f"d{i}"], name=name(i, "join"), axis=0)
        yield node("Softmax", [f"d{i}"], [f"x{i + 1}"], name=name(i, "out"))


def test_the_first_view_is_an_overview(cli, pictures):
    namings = [lambda i, n: f"/net/layer.{i}/{n}", lambda i, n: f"net.layer.{i}.{n}", lambda *_: ""]
    reports = [explain(cli, list(layers(12, name)), ["x0", "mask"]) for name in namings]
    slashes, dots, nameless = (picture["first"] for picture in pictures(*reports))
    assert slashes == dots == ["x0", "mask", "net", *(f"layer.{i}" for i in range(12)), "x12"]
    assert 3 < len(nameless) < 40


def test_a_crowd_of_inputs_is_one_box(cli, pictures):
    inputs = [f"x{i}" for i in range(12)]
    (picture,) = pictures(explain(cli, [node("Concat", inputs, ["y"], axis=0)], inputs))
    assert picture["first"] == ["12 inputs", "Concat", "y"]


def test_edges_run_through_the_copy_that_a_reader_needs(cli, pictures):
    nodes = [
        node("Softmax", ["x"], ["a"], name="device"),
        node("Hardmax", ["a"], ["b"], name="host"),
        node("MatMul", ["a", "b"], ["y"], name="both"),
    ]
    (picture,) = pictures(explain(cli, nodes, ["x"], "-p", "simulated:exclude_ops=Hardmax"))
    up, down = "copy to simulated:0", "copy to host"
    path = ["x", f"{up} x", "device", f"{down} a", "host", f"{up} b", "both", f"{down} y", "y"]
    expected = [["device", "both"], *map(list, pairwise(path))]
    assert sorted(picture["edges"]) == sorted(expected)


def test_random_graphs_are_drawn_without_collisions(cli, pictures, awkward, rng):
    loop = cli.write("loop.onnx", onnx.parser.parse_model(NESTED_BODIES))
    reports = [cli.json("explain", awkward, "--runs", "1")]
    reports += [
        cli.json("explain", loop, "-n", "1", "-p", f"simulated:share={n}") for n in (50, 100)
    ]
    for seed in range(6):
        values, nodes = ["x", "z"], []
        for i in range(rng.integers(10, 90)):
            op, arity = [("Softmax", 1), ("Relu", 1), ("Add", 2), ("MatMul", 2)][rng.integers(4)]
            inputs = [values[-min(len(values), k)] for k in rng.geometric(0.3, arity)]
            # Scopes that follow no edge are left and entered again.
            scope = "/".join(rng.choice(list("abc"), rng.integers(seed % 3 + 1)))
            nodes.append(node(op, inputs, [f"v{i}"], name=f"{scope}/n{i}"))
            values.append(f"v{i}")
        read = {name for n in nodes for name in n.input}
        outputs = [name for name in values[2:] if name not in read]
        providers = f"simulated:share={seed * 15}:seed={seed}"
        reports.append(explain(cli, nodes, "xz", "-p", providers, outputs=outputs))
    assert len(pictures(*reports)) == len(reports)
