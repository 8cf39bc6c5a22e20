"""Maps, sequences and optionals on their way through Python and the `tenon` command."""

import json

import numpy as np
import pytest
from harness import make_session, node
from ml_models import ML, map_of, sequence_of, tensor_of, typed_model
from onnx import helper

import tenon

FLOATS = tensor_of(np.float32)
TYPES = {
    "table": map_of(object, np.float32),
    "rows": sequence_of(map_of(np.int64, object)),
    "many": sequence_of(tensor_of(np.int64)),
    "maybe": helper.make_optional_type_proto(FLOATS),
}
GIVEN = {"table": {"é": 0.5, "a": -2}, "rows": [{2**62: "x", -1: ""}, {}], "many": [[1, 2], [[3]]]}


def echo(types):
    """Each input is an output too."""
    model = typed_model([], types, list(types))
    for given, returned in zip(model.graph.input, model.graph.output, strict=True):
        returned.CopyFrom(given)
    return model


def test_python_takes_and_gives_dicts():
    session = make_session(echo(TYPES))
    assert [output.type for output in session.get_outputs()[:2]] == [
        "map(string,tensor(float))",
        "seq(map(int64,tensor(string)))",
    ]
    assert session.run(["table", "rows"], GIVEN) == [GIVEN["table"], GIVEN["rows"]]
    odd = {"\udcff\0": 1.0}
    assert session.run(["table", "rows"], GIVEN | {"table": odd, "rows": []}) == [odd, []]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"table": [1.0]}, 'input "table": expected a dict, found list'),
        ({"table": {1: 1.0}}, "expected str or bytes elements, found int"),
        ({"table": {"a": "1"}}, "expected float32 values, found str"),
        ({"rows": [{0.5: "a"}]}, "expected int64 keys, found 0.5"),
        ({"rows": [{2**63: "a"}]}, "expected int64 keys, found one out of range"),
        ({"many": {0: 1}}, 'input "many"'),
    ],
)
def test_python_refuses_what_does_not_fit(change, cause):
    with pytest.raises(tenon.InvalidArgument, match=cause):
        make_session(echo(TYPES)).run(None, GIVEN | change)


def test_the_command_reads_shows_and_saves_containers(cli):
    run = ["run", cli.write("m.onnx", echo(TYPES)), cli.write("in.json", json.dumps(GIVEN))]
    rows = [line.split() for line in cli.text(*run, "-o", "out.json").splitlines()]
    for row in [
        "Output table map of 2 from string to float32",
        'values "a": -2, "é": 0.5',
        "Output many sequence of 2",
        "1 int64[1, 1] 3",
        "Output maybe empty optional",
    ]:
        assert row.split() in rows
    expected = json.loads(json.dumps(GIVEN))
    assert json.loads((cli.folder / "out.json").read_text()) == expected | {"maybe": None}

    report = cli.json(*run, "--values", "1", "--top", "1", "-o", "folder/")
    assert {"name": "rows", "kind": "sequence", "length": 2, "file": "in.json"} in report["inputs"]
    assert report["outputs"] == [
        {"name": "table", "kind": "map", "length": 2, "values": [["a", -2]]},
        {"name": "rows", "kind": "sequence", "length": 2, "values": expected["rows"][:1]},
        {"name": "many", "kind": "sequence", "length": 2, "values": [[1, 2]]},
        {"name": "maybe", "kind": "optional", "length": 0, "values": []},
    ]
    assert json.loads((cli.folder / "folder/many.json").read_text()) == {"many": GIVEN["many"]}
    assert 'output "table" is no tensor' in cli.error(*run, "-o", "out.npz")
    assert not (cli.folder / "out.npz").exists()


def test_the_command_runs_a_classifier_from_a_map_to_maps(cli):
    nodes = [
        node("DictVectorizer", ["x"], ["row"], domain=ML, string_vocabulary=["a", "b"]),
        node("ZipMap", ["row"], ["y"], domain=ML, classlabels_int64s=[20, 10]),
    ]
    model = cli.write("m.onnx", typed_model(nodes, {"x": TYPES["table"]}))
    given = cli.write("x.json", '{"x": {"b": 0.25}}')
    assert cli.json("run", model, given)["outputs"][0]["values"] == [{"10": 0.25, "20": 0}]
    assert "only tensors can be made up" in cli.error("run", model, "--random")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"table": [1]}', '"table": expected an object for a map, found JSON\'s array'),
        ('{"table": {"a": [1]}}', "expected float32, found a list"),
        ('{"rows": [{}, {"1.5": "a"}]}', '"rows": member 1: at "keys"[0]: expected int64'),
        ('{"many": 3}', "expected a list for a sequence"),
        ('{"many": [[1, [2]]]}', "ragged lists"),
        ('{"many": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested more than 64 deep"),
    ],
    ids=range(6),
)
def test_the_command_refuses_what_does_not_fit(cli, text, cause):
    assert cause in cli.error("run", cli.write("m.onnx", echo(TYPES)), cli.write("in.json", text))
