"""Made-up models in the manner of ResNet and MiniLM, with free batch sizes."""

import numpy as np
from harness import parse
from onnx import numpy_helper


def with_weights(text, shapes):
    rng = np.random.default_rng(0)
    model = parse(text, opset=17)
    for name, shape in shapes.items():
        weight = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), name))
    return model


def residual_network():
    """Five convolutions, three of them followed by Relu."""
    text = """(float[batch, 3, 16, 16] image) => (float[batch, 10] logits) {
        stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(image, w0, b0)
        positive = Relu(stem)
        x = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(positive)
        narrow = Conv(x, w1)
        a = Relu(narrow)
        middle = Conv<pads = [1, 1, 1, 1]>(a, w2)
        b = Relu(middle)
        wide = Conv(b, w3)
        shortcut = Conv(x, w4)
        sum = Add(wide, shortcut)
        y = Relu(sum)
        pooled = GlobalAveragePool(y)
        features = Flatten(pooled)
        logits = Gemm<transB = 1>(features, w5, b5)
    }"""
    stem = {"w0": (16, 3, 7, 7), "b0": (16,)}
    block = {"w1": (8, 16, 1, 1), "w2": (8, 8, 3, 3), "w3": (32, 8, 1, 1), "w4": (32, 16, 1, 1)}
    return with_weights(text, stem | block | {"w5": (10, 32), "b5": (10,)})


def encoder():
    text = """(int64[batch, length] input_ids, int64[batch, length] attention_mask)
              => (float[batch, length, 16] hidden) <int64[1] one = {1}> {
        x = Gather(table, input_ids)
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        kt = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, kt)
        kept = Cast<to = 1>(attention_mask)
        mask = Unsqueeze(kept, one)
        masked = Mul(scores, mask)
        attention = Softmax(masked)
        context = MatMul(attention, v)
        sum = Add(context, x)
        hidden = LayerNormalization(sum, scale, shift)
    }"""
    projections = dict.fromkeys(["wq", "wk", "wv"], (16, 16))
    return with_weights(text, projections | {"table": (1000, 16), "scale": (16,), "shift": (16,)})
