"""Finds and runs cases in the layout of ONNX's backend tests.

A case is a folder with model.onnx, and test_data_set_*/ folders of input_*.pb and output_*.pb.
"""

import json

import onnx
import pytest
from harness import assert_same, make_session
from onnx import numpy_helper

import tenon


def find_cases(parents, misses=None):
    """A pytest parameter for each case in the folders `parents`, under the case's name.

    `misses` maps the names of cases that must fail to the reasons.
    """
    misses = misses or {}
    folders = [model.parent for parent in parents for model in sorted(parent.glob("*/model.onnx"))]
    cases = [(folder.name.removeprefix("test_"), folder) for folder in folders]
    assert cases, f"no cases in {parents}"
    stale = misses.keys() - {name for name, _ in cases}
    assert not stale, f"expected misses that name no case: {sorted(stale)}"

    def marks(name):
        if name not in misses:
            return ()
        return pytest.mark.xfail(
            reason=misses[name], raises=(tenon.Error, AssertionError), strict=True
        )

    return [pytest.param(folder, id=name, marks=marks(name)) for name, folder in cases]


def load_value(path, declared):
    """An array, a list, a dict or None. Only the TypeProto `declared` tells what a file holds."""
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "map_type": (onnx.MapProto, numpy_helper.to_dict),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def load_values(data_set, prefix, declarations):
    paths = [data_set / f"{prefix}_{i}.pb" for i in range(len(declarations))]
    assert set(data_set.glob(f"{prefix}_*.pb")) == set(paths)
    return {
        declared.name: load_value(path, declared.type)
        for path, declared in zip(paths, declarations, strict=True)
    }


def tolerance_of(folder, model):
    tolerance = {"rtol": 1e-3, "atol": 1e-7}
    # The expected spectra hold rounding noise where the answer is zero.
    if any(node.op_type in ("DFT", "STFT") for node in model.graph.node):
        tolerance["atol"] = 1e-3
    if (path := folder / "data.json").exists():
        stated = json.loads(path.read_text())
        tolerance = {key: stated.get(key, default) for key, default in tolerance.items()}
    return tolerance


def assert_same_value(actual, expected, *, rtol, atol):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for member, wanted in zip(actual, expected, strict=True):
            assert_same_value(member, wanted, rtol=rtol, atol=atol)
    elif expected is not None:
        assert_same(actual, expected, rtol=rtol, atol=atol)


def seed_draws(model):
    """So that no expected miss can match its random numbers by chance."""
    for node in model.graph.node:
        is_seeded = any(attribute.name == "seed" for attribute in node.attribute)
        if node.op_type in ("Bernoulli", "RandomUniformLike") and not is_seeded:
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))


def load_case(folder):
    """The model, and the feeds and expected outputs of each data set."""
    model = onnx.load(folder / "model.onnx")
    seed_draws(model)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    data_sets = [
        (load_values(path, "input", inputs), load_values(path, "output", model.graph.output))
        for path in sorted(folder.glob("test_data_set_*"))
    ]
    assert data_sets
    return model, data_sets


def check_case(folder, providers=("cpu",)):
    """Runs each of a case's data sets, without and with optimisation. Gives the two sessions."""
    model, data_sets = load_case(folder)
    tolerance = tolerance_of(folder, model)
    sessions = []
    for optimize in (False, True):
        session = make_session(model, optimize=optimize, threads=0, providers=providers)
        sessions.append(session)
        for feeds, expected in data_sets:
            outputs = session.run(list(expected), feeds)
            for actual, (name, wanted) in zip(outputs, expected.items(), strict=True):
                try:
                    assert_same_value(actual, wanted, **tolerance)
                except AssertionError as error:
                    error.add_note(f'in output "{name}", with {optimize=}')
                    raise
    return sessions
