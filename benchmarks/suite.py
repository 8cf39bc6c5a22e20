"""The named models: where each comes from, and what it is fed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.race import REFERENCE
from benchmarks.store import Store, WorkloadError, download
from benchmarks.worker import Job, Tensors, perform_in_new_process
from benchmarks.workloads import MINILM, SENTENCES, TOKENS, Workload, encode_batch, random_feed

CHANGING_LENGTHS = range(16, TOKENS + 1)


@dataclass(frozen=True)
class Request:
    store: Store
    batch: int = 1
    changing_lengths: bool = False  # Of an encoder's text, from each call to the next.
    sizes: Mapping[str, int] = field(default_factory=dict)  # Of a file's free dimensions.

    def exported(self, name: str) -> Path:
        return self.store.exported("benchmarks.export", name, ".onnx")

    def from_zoo(self, name: str, file: str = "model.onnx") -> Path:
        return self.store.exported("zoo.export", name) / file


def _images(model: Path, request: Request, original: Path | None = None) -> Workload:
    shape = {"num_channels": 3, "height": 224, "width": 224}
    sizes = ({"batch": n, "batch_size": n, **shape} for n in (request.batch, 3))
    return Workload(model, [random_feed(model, each) for each in sizes], original)


def _exported_images(name: str, request: Request) -> Workload:
    return _images(request.exported(name), request)


def _text(model: Path, request: Request, original: Path | None = None) -> Workload:
    """MiniLM has BERT's vocabulary."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(download(MINILM, "tokenizer.json"))).compile()
    encode = partial(encode_batch, tokenizer)
    essays = [" ".join(SENTENCES * 4)] * request.batch
    feeds = [
        encode(essays),
        encode(SENTENCES[:1]),
        encode(SENTENCES[1:4]),
        encode(SENTENCES),
        encode([essays[0], SENTENCES[3]], most_tokens=301),
        encode(SENTENCES[::-1]),  # A shape that the session has seen, with other values.
    ]
    lengths = np.random.default_rng(0).permutation(CHANGING_LENGTHS).tolist()
    earlier = [encode(essays, most_tokens=n) for n in lengths] if request.changing_lengths else []
    return Workload(model, feeds, original, earlier)


def _minilm(request: Request) -> Workload:
    return _text(download(MINILM, "onnx/model.onnx"), request)


def _minilm_int8(request: Request) -> Workload:
    original = download(MINILM, "onnx/model.onnx")
    return _text(download(MINILM, "onnx/model_quantized.onnx"), request, original)


def _resnet50_qdq(request: Request) -> Workload:
    return _images(request.exported("resnet50-qdq"), request, request.exported("resnet50"))


def _whisper_encoder(request: Request) -> Workload:
    model = request.from_zoo("whisper", "encoder_model.onnx")
    sizes = {"batch_size": request.batch, "feature_size": 80, "encoder_sequence_length": 3000}
    return Workload(model, [random_feed(model, sizes)])


def _decoder_feed(model: Path, batch: int, past: int, new: int) -> Tensors:
    """Seeded tokens. The cache holds what onnxruntime makes of the `past` ones."""
    sizes = {"batch_size": batch, "sequence_length": new, "past_sequence_length": past}
    feed = random_feed(model, sizes)
    feed["input_ids"] = np.random.default_rng(past).integers(1000, 9000, (batch, new))
    feed["attention_mask"] = np.ones((batch, past + new), np.int64)
    if "position_ids" in feed:
        feed["position_ids"] = np.tile(np.arange(past, past + new), (batch, 1))
    if past > 0:
        job = Job(REFERENCE, model, 1, [_decoder_feed(model, batch, 0, past)])
        outputs = perform_in_new_process(job).outputs[0]
        for name in filter(lambda name: name.startswith("past_key_values"), list(feed)):
            feed[name] = outputs[name.replace("past_key_values", "present")]
    return feed


def _decoder(name: str, original: str | None, past: int, new: int, request: Request) -> Workload:
    model = request.from_zoo(name)
    feed = _decoder_feed(model, request.batch, past, new)
    return Workload(model, [feed], request.from_zoo(original) if original else None)


def _silero_vad(request: Request) -> Workload:
    """One chunk of 32 ms, with the 4 ms before it."""
    sound = np.random.default_rng(0).normal(0, 0.1, (request.batch, 576)).astype(np.float32)
    state = np.zeros((2, request.batch, 128), np.float32)
    feed: Tensors = {"input": sound, "state": state, "sr": np.array(16000)}
    return Workload(request.from_zoo("silero-vad", "silero_vad.onnx"), [feed])


def _trees(request: Request) -> Workload:
    digits = np.random.default_rng(0).integers(0, 17, (request.batch, 64)).astype(np.float32)
    return Workload(request.exported("trees"), [{"X": digits}])


# Those that the figures for the start and for memory are about.
VISION_AND_ENCODERS: dict[str, Callable[[Request], Workload]] = {
    "resnet18": partial(_exported_images, "resnet18"),
    "resnet50": partial(_exported_images, "resnet50"),
    "mobilenet_v2": partial(_exported_images, "mobilenet_v2"),
    "vit": lambda request: _images(request.from_zoo("vit"), request),
    "minilm": _minilm,
    "bert": lambda request: _text(request.from_zoo("bert-encoder"), request),
    "whisper-encoder": _whisper_encoder,
    "minilm-int8": _minilm_int8,
    "resnet50-qdq": _resnet50_qdq,
}
NAMED: dict[str, Callable[[Request], Workload]] = {
    **VISION_AND_ENCODERS,
    "gpt2-decode": partial(_decoder, "gpt2", None, TOKENS, 1),
    "smollm2-q4-prompt": partial(_decoder, "smollm2-q4", "smollm2", 0, TOKENS),
    "smollm2-q4-decode": partial(_decoder, "smollm2-q4", "smollm2", TOKENS, 1),
    "silero-vad": _silero_vad,
    "trees": _trees,
}


def load(name: str, request: Request) -> Workload:
    """`name` is one of NAMED, or the path of a model."""
    if name in NAMED:
        return NAMED[name](request)
    if not Path(name).is_file():
        raise WorkloadError(f'expected {", ".join(NAMED)} or an ONNX file, found "{name}"')
    return Workload(Path(name), [random_feed(Path(name), request.sizes)])
