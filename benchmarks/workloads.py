"""What a model is raced with, and inputs for any model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from benchmarks.store import WorkloadError
from benchmarks.worker import Tensors

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The carpenter cut the wood with care, and the two pieces fit together without any glue."
PHONEMES = (
    "ðə kˈɑːpəntə kˈʌt ðə wˈʊd wɪð kˈeə, and ðə tˈuː pˈiːsɪz fˈɪt təɡˌɛðə wɪðˌaʊt ˌɛni ɡlˈuː."  # noqa: RUF001
)
TOKENS = 128
SENTENCES = (
    "A tenon fits into a mortise.",
    "The ferry was late again, so we walked around the harbour and ate chips in the rain.",
    "Why does bread go stale faster in the fridge?",
    "No.",
    "Quarterly revenue rose 4.7% to €312 million, although margins narrowed in every region.",
    "She tuned the cello, waited for the hall to settle, and began.",
    "Restart the server after changing max_connections in postgresql.conf.",
    "Octopuses taste what they touch, because their suckers are lined with chemical receptors.",
)


@dataclass(frozen=True)
class Workload:
    model: Path
    feeds: Sequence[Tensors]  # The race times the first; the accuracy check runs them all.
    original: Path | None = None  # The float32 model of which this is a lower precision.
    earlier_feeds: Sequence[Tensors] = ()  # As Job's.


def _shape(value: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> list[int]:
    dimensions = value.type.tensor_type.shape.dim
    shape = []
    for axis, dimension in enumerate(dimensions):
        name = dimension.dim_param or f"{value.name}:{axis}"
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            shape.append(dimension.dim_value)
        elif name in sizes:
            shape.append(sizes[name])
        elif axis == 0:
            shape.append(1)
        elif len(dimensions) == 2:
            shape.append(TOKENS)
        else:
            raise WorkloadError(f'input "{value.name}": axis {axis} needs a size: --dim {name}=N')
    return shape


def random_feed(model: Path, sizes: Mapping[str, int]) -> Tensors:
    """Seeded inputs. Integers are 0 or 1, which any table can look up; masks hide nothing."""
    try:
        graph = onnx.load(model, format="protobuf", load_external_data=False).graph
    except (OSError, DecodeError) as error:
        raise WorkloadError(f"cannot read {model} as an ONNX model: {error}") from None
    weights = {initializer.name for initializer in graph.initializer}
    generator = np.random.default_rng(0)
    feed: Tensors = {}
    for value in graph.input:
        if value.name in weights:
            continue
        if value.type.tensor_type.elem_type in (0, onnx.TensorProto.STRING):
            raise WorkloadError(f'input "{value.name}": only numeric tensors can be made up')
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = _shape(value, sizes)
        if "mask" in value.name:
            feed[value.name] = np.ones(shape, dtype)
        elif dtype.kind in "biu":
            feed[value.name] = generator.integers(0, 2, shape).astype(dtype)
        else:
            feed[value.name] = generator.standard_normal(shape).astype(dtype)
    return feed


def encode_batch(tokenizer: Any, texts: Sequence[str], most_tokens: int = TOKENS) -> Tensors:
    """What a model of BERT's kind takes."""
    from tokenizers import Padding, Truncation

    truncation = Truncation(max_length=most_tokens)
    rows = tokenizer.encode_batch(list(texts), padding=Padding(), truncation=truncation)
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }
