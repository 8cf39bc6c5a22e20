"""ONNX's backend cases, and those in tests/cases, with the openvino provider preferred.

By default a sample runs. TENON_OPENVINO_CASES=all runs every one, and also checks that Tenon gives
OpenVINO 90% of the node cases that OpenVINO passes on its own.
"""

import os
import zlib
from pathlib import Path

import onnx
import pytest
from backend_cases import assert_same_value, check_case, find_cases, load_case, tolerance_of
from harness import make_session, onnx_type
from onnx import numpy_helper
from test_node_cases import CASES, DATA

import tenon

pytestmark = pytest.mark.usefixtures("needs_openvino")

EVERY_CASE = os.environ.get("TENON_OPENVINO_CASES") == "all"
SAMPLE = [case for case in CASES if EVERY_CASE or zlib.crc32(case.id.encode()) % 80 == 0]


@pytest.mark.parametrize("folder", SAMPLE + find_cases([Path(__file__).parents[1] / "cases"]))
def test_case(folder):
    check_case(folder, ["openvino"])


def passes_alone(folder, openvino, core):
    """Through OpenVINO's own Python interface, in f32. Tensors cross as bytes, so all types do."""
    model, data_sets = load_case(folder)
    try:
        settings = {"INFERENCE_PRECISION_HINT": "f32"}
        request = core.compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
        for feeds, expected in data_sets:
            for port, x in zip(request.model_inputs, feeds.values(), strict=True):
                if x.dtype == object:
                    tensor = openvino.Tensor(x.astype(str))
                else:
                    tensor = openvino.Tensor(port.element_type, list(x.shape))
                    tensor.data.reshape(-1).view("uint8")[:] = memoryview(
                        numpy_helper.from_array(x).raw_data
                    )
                request.set_tensor(port, tensor)
            request.infer()
            for tensor, wanted in zip(request.output_tensors, expected.values(), strict=True):
                if wanted.dtype == object:
                    actual = tensor.str_data.astype(object)
                else:
                    header = {"data_type": onnx_type(wanted.dtype), "dims": list(tensor.shape)}
                    proto = onnx.TensorProto(raw_data=tensor.data.tobytes(), **header)
                    actual = numpy_helper.to_array(proto)
                assert_same_value(actual, wanted, **tolerance_of(folder, model))
    except (AssertionError, AttributeError, RuntimeError, ValueError):
        return False
    return True


def is_taken(folder):
    """No other provider has a step, optimised or not. Unoptimised, openvino has one."""
    model = onnx.load(folder / "model.onnx")
    try:
        plain, optimised = (
            {step.provider for step in session.steps() if step.provider}
            for session in (
                make_session(model, optimize=optimize, providers=["openvino"])
                for optimize in (False, True)
            )
        )
    except tenon.Error:
        return False
    return plain == {"openvino"} and optimised <= plain


@pytest.mark.skipif(not EVERY_CASE, reason="takes minutes: set TENON_OPENVINO_CASES=all")
def test_openvino_gets_most_of_the_cases_that_it_passes_alone():
    import openvino

    core = openvino.Core()
    folders = sorted(model.parent for model in (DATA / "node").glob("*/model.onnx"))
    passed = [folder for folder in folders if passes_alone(folder, openvino, core)]
    refused = [folder.name for folder in passed if not is_taken(folder)]
    print(f"OpenVINO passes {len(passed)} of {len(folders)}, and is refused {len(refused)}")
    assert len(passed) > len(folders) / 2
    assert len(refused) <= len(passed) / 10, refused
