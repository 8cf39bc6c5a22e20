"""Made-up models in the manner of ResNet, BERT and GPT-2, with free batch sizes."""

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


# Transformers as PyTorch exports them for old opsets: in plain operators, with shapes computed.

WIDTH, HEADS, WORDS, LAYERS = 32, 2, 50, 2
TRANSFORMER_CONSTANTS = f"""<
    int64 zero = {{0}}, int64 one = {{1}}, int64[1] at_0 = {{0}}, int64[1] at_1 = {{1}},
    int64[1] at_2 = {{2}}, int64[1] at_3 = {{3}}, int64[2] middle = {{1, 2}},
    int64[2] head_sizes = {{{HEADS}, {WIDTH // HEADS}}}, int64[1] width = {{{WIDTH}}},
    int64[2] as_rows = {{-1, {WIDTH}}}, int64[3] thirds = {{{WIDTH}, {WIDTH}, {WIDTH}}},
    float unit = {{1}}, float two = {{2}}, float three = {{3}}, float half = {{0.5}},
    float epsilon = {{1e-5}}, float root_size = {{4}}, float root_two = {{1.4142135}},
    float cubic = {{0.044715}}, float slope = {{0.7978846}}, float lowest = {{-10000}}
>"""
SHAPES = """
    shape = Shape(input_ids)
    length = Gather(shape, one)
    split_heads = Concat<axis = 0>(shape, head_sizes)
    join_heads = Concat<axis = 0>(shape, width)
    mask_4d = Unsqueeze(attention_mask, middle)
    kept = Cast<to = 1>(mask_4d)
    dropped = Sub(unit, kept)
    mask = Mul(dropped, lowest)
"""


def layer_norm(y, x, weights):
    weights |= {f"{y}_gain": (WIDTH,), f"{y}_shift": (WIDTH,)}
    return f"""
        {y}_mean = ReduceMean<axes = [-1]>({x})
        {y}_centred = Sub({x}, {y}_mean)
        {y}_squares = Pow({y}_centred, two)
        {y}_variance = ReduceMean<axes = [-1]>({y}_squares)
        {y}_padded = Add({y}_variance, epsilon)
        {y}_deviation = Sqrt({y}_padded)
        {y}_unit = Div({y}_centred, {y}_deviation)
        {y}_scaled = Mul({y}_unit, {y}_gain)
        {y} = Add({y}_scaled, {y}_shift)"""


def linear(y, x, weights, depth=WIDTH, columns=WIDTH):
    weights |= {f"{y}_w": (depth, columns), f"{y}_b": (columns,)}
    return f"\n{y}_product = MatMul({x}, {y}_w)  {y} = Add({y}_b, {y}_product)"


def heads(y, x):
    return f"""
        {y}_split = Reshape({x}, split_heads)
        {y} = Transpose<perm = [0, 2, 1, 3]>({y}_split)"""


def attention(y, q, k, v, causal=""):
    return f"""
        {y}_keys = Transpose<perm = [0, 1, 3, 2]>({k})
        {y}_dots = MatMul({q}, {y}_keys)
        {y}_scores = Div({y}_dots, root_size)
        {y}_seen = {f"Where({causal}, {y}_scores, lowest)" if causal else f"Identity({y}_scores)"}
        {y}_masked = Add({y}_seen, mask)
        {y}_shares = Softmax<axis = -1>({y}_masked)
        {y}_heads = MatMul({y}_shares, {v})
        {y}_tokens = Transpose<perm = [0, 2, 1, 3]>({y}_heads)
        {y} = Reshape({y}_tokens, join_heads)"""


def bert():
    weights = {"words": (WORDS, WIDTH), "places": (WORDS, WIDTH)}
    body = f"""{SHAPES}
        positions = Range(zero, length, one)
        of_word = Gather(words, input_ids)
        of_place = Gather(places, positions)
        embedded = Add(of_word, of_place) {layer_norm("x0", "embedded", weights)}"""
    for i in range(LAYERS):
        for part in "qkv":
            body += linear(f"flat_{part}{i}", f"x{i}", weights)
            body += heads(f"{part}{i}", f"flat_{part}{i}")
        body += f"""{attention(f"context{i}", f"q{i}", f"k{i}", f"v{i}")}
            {linear(f"mixed{i}", f"context{i}", weights)}
            first{i} = Add(mixed{i}, x{i}) {layer_norm(f"a{i}", f"first{i}", weights)}
            {linear(f"up{i}", f"a{i}", weights, columns=4 * WIDTH)}
            z{i} = Div(up{i}, root_two)  erf{i} = Erf(z{i})  gate{i} = Add(erf{i}, unit)
            twice{i} = Mul(up{i}, gate{i})  gelu{i} = Mul(twice{i}, half)
            {linear(f"down{i}", f"gelu{i}", weights, depth=4 * WIDTH)}
            second{i} = Add(down{i}, a{i}) {layer_norm(f"x{i + 1}", f"second{i}", weights)}"""
    text = f"""(int64[batch, length] input_ids, int64[batch, length] attention_mask)
        => (float[batch, length, {WIDTH}] x{LAYERS}, float[batch, {WIDTH}] pooled)
        {TRANSFORMER_CONSTANTS} {{ {body}
        first_token = Gather<axis = 1>(x{LAYERS}, zero) {linear("pool", "first_token", weights)}
        pooled = Tanh(pool)
    }}"""
    return with_weights(text, weights)


def gpt2():
    """Takes past_k0, past_v0 and so on, and gives the logits and then those caches' successors."""
    weights = {"words": (WORDS, WIDTH), "places": (WORDS, WIDTH)}
    body = f"""{SHAPES}
        past_shape = Shape(past_k0)
        start_1d = Slice(past_shape, at_2, at_3)
        start = Squeeze(start_1d, at_0)
        total = Add(start, length)
        positions = Range(start, total, one)
        columns = Range(zero, total, one)
        rows = Unsqueeze(positions, at_1)
        causal = LessOrEqual(columns, rows)
        of_word = Gather(words, input_ids)
        of_place = Gather(places, positions)
        x0 = Add(of_word, of_place)"""
    for i in range(LAYERS):
        weights |= {f"packed_w{i}": (WIDTH, 3 * WIDTH), f"packed_b{i}": (3 * WIDTH,)}
        body += f"""{layer_norm(f"n{i}", f"x{i}", weights)}
            matrix{i} = Reshape(n{i}, as_rows)
            packed{i} = Gemm(matrix{i}, packed_w{i}, packed_b{i})
            flat_q{i}, flat_k{i}, flat_v{i} = Split<axis = 1>(packed{i}, thirds)
            {heads(f"q{i}", f"flat_q{i}")}
            {heads(f"new_k{i}", f"flat_k{i}")} {heads(f"new_v{i}", f"flat_v{i}")}
            k{i} = Concat<axis = 2>(past_k{i}, new_k{i})
            v{i} = Concat<axis = 2>(past_v{i}, new_v{i})
            {attention(f"context{i}", f"q{i}", f"k{i}", f"v{i}", "causal")}
            {linear(f"mixed{i}", f"context{i}", weights)}
            a{i} = Add(mixed{i}, x{i}) {layer_norm(f"m{i}", f"a{i}", weights)}
            {linear(f"up{i}", f"m{i}", weights, columns=4 * WIDTH)}
            cube{i} = Pow(up{i}, three)  bend{i} = Mul(cube{i}, cubic)  z{i} = Add(up{i}, bend{i})
            angle{i} = Mul(z{i}, slope)  tanh{i} = Tanh(angle{i})  gate{i} = Add(tanh{i}, unit)
            halved{i} = Mul(up{i}, half)  gelu{i} = Mul(halved{i}, gate{i})
            {linear(f"down{i}", f"gelu{i}", weights, depth=4 * WIDTH)}
            x{i + 1} = Add(a{i}, down{i})"""
    caches = [f"{part}{i}" for i in range(LAYERS) for part in "kv"]
    pasts = ", ".join(f"float[batch, {HEADS}, past, {WIDTH // HEADS}] past_{c}" for c in caches)
    text = f"""(int64[batch, length] input_ids, int64[batch, total] attention_mask, {pasts})
        => (logits, {", ".join(caches)}) {TRANSFORMER_CONSTANTS} {{ {body}
        {layer_norm("last", f"x{LAYERS}", weights)}
        unembed = Transpose(words)
        logits = MatMul(last, unembed)
    }}"""
    return with_weights(text, weights)
