"""Models that generate text, a token at a time, with a key-value cache."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.store import Store
from zoo.engine import Engine, Session
from zoo.files import exported, read_json, read_tokenizer
from zoo.trial import Answer, Model, Task

MOST_TOKENS = 32
STORY = "The carpenter picked up her saw and"
CHAT = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
TRANSLATION = "translate English to German: The table is made of old wood."


def generate(
    decoder: Session, prompt: Sequence[int], last: int, context: Mapping[str, Any], head_size: int
) -> list[int]:
    """Greedy search, up to the token `last`. `context` holds what an encoder made, if any."""
    cache = {
        name: np.zeros([1, argument.shape[1], 0, head_size], np.float32)
        for name, argument in decoder.inputs.items()
        if name.startswith("past_key_values")
    }
    tokens = list(prompt)
    cached = 0
    while len(tokens) < len(prompt) + MOST_TOKENS:
        feed = {
            "input_ids": np.array([tokens[cached:]], np.int64),
            "attention_mask": np.ones([1, len(tokens)], np.int64),
            "position_ids": np.arange(cached, len(tokens))[None],
            "cache_position": np.arange(cached, len(tokens)),
            "use_cache_branch": np.array([cached > 0]),
        }
        outputs = decoder.run({**feed, **context, **cache})
        for name in cache:
            # A merged decoder computes the encoder's keys and values in its first run alone.
            if cached == 0 or ".encoder." not in name:
                cache[name] = outputs[name.replace("past_key_values", "present")]
        cached = len(tokens)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        if tokens[-1] == last:
            break
    return tokens[len(prompt) :]


def _continuation(name: str, prompt: str, last: int, store: Store) -> Task:
    folder = exported(store, name)
    tokenizer = read_tokenizer(folder / "tokenizer.json")

    def task(engine: Engine) -> Answer:
        decoder = engine.open(folder / "model.onnx")
        tokens = generate(decoder, tokenizer.encode(prompt).ids, last, {}, head_size=64)
        return Answer(" ".join(tokenizer.decode(tokens).split()), tokens)

    return task


def _t5(store: Store) -> Task:
    folder = exported(store, "t5")
    config = read_json(folder / "config.json")
    tokenizer = read_tokenizer(folder / "tokenizer.json")
    source = np.array([tokenizer.encode(TRANSLATION).ids], np.int64)
    mask = np.ones_like(source)

    def task(engine: Engine) -> Answer:
        encoder = engine.open(folder / "encoder_model.onnx")
        states = encoder.run({"input_ids": source, "attention_mask": mask})["last_hidden_state"]
        context = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        decoder = engine.open(folder / "decoder_model_merged.onnx")
        start, last = config["decoder_start_token_id"], config["eos_token_id"]
        tokens = generate(decoder, [start], last, context, config["d_kv"])
        return Answer(tokenizer.decode(tokens), tokens)

    return task


def _smollm2(name: str, tolerance: float, original: Model | None = None) -> Model:
    return Model(name, partial(_continuation, name, CHAT, 2), "Paris", tolerance, original)


_SMOLLM2 = _smollm2("smollm2", 1e-4)
MODELS = [
    Model("gpt2", partial(_continuation, "gpt2", STORY, 50256), "wood"),
    Model("t5", _t5, "Holz"),
    _SMOLLM2,
    # The builder's default lets an engine round the activations to 8 bits, and both do.
    _smollm2("smollm2-q4", 0.1, _SMOLLM2),
    _smollm2("smollm2-q4-float", 1e-4, _SMOLLM2),
]
