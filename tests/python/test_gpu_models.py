"""Whole models on the emulated GPU, with fallback forbidden, against the CPU provider."""

import numpy as np
import onnx
import pytest
from harness import make_session, random_array
from ml_dtypes import bfloat16
from onnx import helper, numpy_helper
from peer import peer_outputs
from small_networks import HEADS, LAYERS, WIDTH, WORDS, bert, gpt2, residual_network

from benchmarks.gpu.decoder import Decoder
from benchmarks.race import relative_error

# Fused steps round less often than the CPU's, so 16-bit results differ by several units.
TOLERANCES = {np.float32: 1e-5, np.float16: 1e-2, bfloat16: 8e-2}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES, ids=lambda dtype: dtype.__name__)


def converted(model, dtype):
    """With `dtype` in place of float32."""
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            array = numpy_helper.to_array(tensor).astype(dtype)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = number
    for node in model.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = number
    return model


def compare(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert relative_error(a, b) <= TOLERANCES[b.dtype.type]


def check(gpu, model, feeds):
    """Gives the kinds of the optimised session's steps."""
    cpu = make_session(model, optimize=False)
    for optimize in (False, True):
        session = gpu.load(model, optimize=optimize)
        for feed in feeds:
            compare(session.run(None, feed), cpu.run(None, feed))
    return " ".join(step.name for step in session.steps())


def text(rng, batch, length, past=0):
    mask = np.ones((batch, past + length), np.int64)
    mask[1:, 1] = 0
    return {"input_ids": rng.integers(WORDS, size=(batch, length)), "attention_mask": mask}


@each_dtype
def test_resnet(each_gpu, rng, dtype):
    model = converted(residual_network(), dtype)
    model.opset_import[0].version = 22  # The first with bfloat16 convolutions.
    feeds = [{"image": random_array(rng, [batch, 3, 16, 16], dtype)} for batch in (1, 3)]
    steps = check(each_gpu, model, feeds)
    assert "Relu" not in steps.split()


@each_dtype
def test_bert(each_gpu, rng, dtype):
    steps = check(each_gpu, converted(bert(), dtype), [text(rng, 1, 5), text(rng, 2, 11)])
    assert not {"Softmax", "ReduceMean", "Erf"} & set(steps.split())


def decode(sessions, first, following):
    """Gives each session's own caches back to it, for three more tokens."""
    names = [value.name for value in sessions[0].get_inputs()[2:]]
    results = [session.run(None, first) for session in sessions]
    compare(*results)
    for _ in range(3):
        feed = following(results[0][1].shape[2])
        results = [
            session.run(None, feed | dict(zip(names, outputs[1:], strict=True)))
            for session, outputs in zip(sessions, results, strict=True)
        ]
        compare(*results)


@each_dtype
@pytest.mark.parametrize("optimize", [False, True])
def test_gpt2_decodes(each_gpu, rng, dtype, optimize):
    model = converted(gpt2(), dtype)
    empty = np.zeros((2, HEADS, 0, WIDTH // HEADS), dtype)
    prompt = text(rng, 2, 6) | {f"past_{part}{i}": empty for i in range(LAYERS) for part in "kv"}
    sessions = each_gpu.load(model, optimize=optimize), make_session(model, optimize=False)
    decode(sessions, prompt, lambda past: text(rng, 2, 1, past))


SMALL = {"layers": 2, "heads": 4, "kv_heads": 2, "head_size": 16, "inner": 96, "vocabulary": 70}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_4_bit_language_model_decodes(each_gpu, dtype):
    decoder = Decoder(**SMALL, dtype=dtype)
    model = decoder.build()
    sessions = each_gpu.load(model), make_session(model, optimize=False)
    decode(sessions, decoder.feed(9, 0), lambda past: decoder.feed(1, past))


def test_the_4_bit_model_is_one_that_onnxruntime_runs(gpu):
    decoder = Decoder(**SMALL)
    model, feed = decoder.build(), decoder.feed(1, 7)
    compare(gpu.load(model).run(None, feed), peer_outputs(model, feed))
