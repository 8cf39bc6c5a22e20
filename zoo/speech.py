"""A voice, and models that listen to what it says."""

import itertools
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from benchmarks.store import Store, download
from benchmarks.workloads import PHONEMES, VOICE, VOICES
from zoo.decoders import generate
from zoo.engine import Engine
from zoo.files import exported, read_json, read_tokenizer
from zoo.trial import Answer, Model, Task

VOICE_RATE = 22050
RATE = 16000

Samples = NDArray[np.float32]


def _speak(engine: Engine) -> Samples:
    symbols = read_json(download(VOICES, f"{VOICE}.json"))["phoneme_id_map"]
    ids = [symbols[symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    feed = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, length, and the noise of durations.
    }
    samples: Samples = engine.open(download(VOICES, VOICE)).run(feed)["output"].ravel()
    return samples


@cache
def _recording(rate: int) -> Samples:
    """What the voice says on onnxruntime, so that both engines hear the same."""
    samples = signal.resample_poly(_speak(Engine("onnxruntime")), rate, VOICE_RATE)
    return np.asarray(samples, np.float32)


def _piper(_: Store) -> Task:
    def task(engine: Engine) -> Answer:
        samples = _speak(engine)
        return Answer(f"{len(samples) / VOICE_RATE:.2f} s of speech", len(samples))

    return task


# ---- Recognition ----


def _mel_filters(bands: int, frequencies: NDArray[Any]) -> NDArray[Any]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(frequencies[-1] / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(frequencies, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners])


def _whisper_features(samples: Samples) -> Samples:
    """The log-mel spectrogram of 30 seconds: 80 bands, of 25 ms every 10 ms."""
    size, hop = 400, 160
    padded = np.pad(np.pad(samples, (0, 30 * RATE - len(samples))), size // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop][:-1]
    power = np.abs(np.fft.rfft(frames * signal.get_window("hann", size))) ** 2
    bands = _mel_filters(80, np.fft.rfftfreq(size, 1 / RATE)) @ power.T
    levels = np.log10(np.maximum(bands, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


def _whisper(store: Store) -> Task:
    folder = exported(store, "whisper")
    config = read_json(folder / "generation_config.json")
    tokenizer = read_tokenizer(folder / "tokenizer.json")
    features = _whisper_features(_recording(RATE))[None]
    prompt = [
        config["decoder_start_token_id"],
        config["lang_to_id"]["<|en|>"],
        config["task_to_id"]["transcribe"],
        config["no_timestamps_token_id"],
    ]

    def task(engine: Engine) -> Answer:
        encoded = engine.open(folder / "encoder_model.onnx").run({"input_features": features})
        context = {"encoder_hidden_states": encoded["last_hidden_state"]}
        decoder = engine.open(folder / "decoder_model_merged.onnx")
        tokens = generate(decoder, prompt, config["eos_token_id"], context, head_size=64)
        return Answer(tokenizer.decode(tokens).strip(), tokens)

    return task


def _wav2vec2(store: Store) -> Task:
    folder = exported(store, "wav2vec2")
    letters = {token: letter for letter, token in read_json(folder / "vocab.json").items()}
    samples = _recording(RATE)
    feed = {"input_values": ((samples - samples.mean()) / samples.std())[None]}

    def task(engine: Engine) -> Answer:
        frames = engine.open(folder / "model.onnx").run(feed)["logits"][0].argmax(-1)
        tokens = [int(token) for token, _ in itertools.groupby(frames) if token != 0]
        return Answer("".join(letters[token] for token in tokens).replace("|", " ").strip(), tokens)

    return task


# ---- Detection ----


def _silero_vad(rate: int, store: Store) -> Task:
    """The model holds a network for each rate, and chooses between them with If."""
    model = exported(store, "silero-vad") / "silero_vad.onnx"
    size, overlap = rate * 32 // 1000, rate * 4 // 1000
    samples = np.pad(_recording(rate), rate)  # A second of silence at each end.
    chunks = np.lib.stride_tricks.sliding_window_view(samples, overlap + size)[::size]

    def task(engine: Engine) -> Answer:
        session = engine.open(model)
        state = np.zeros([2, 1, 128], np.float32)
        voiced = []
        for number, chunk in enumerate(chunks):
            outputs = session.run({"input": chunk[None], "state": state, "sr": np.array(rate)})
            state = outputs["stateN"]
            if outputs["output"].item() > 0.5:
                voiced.append(number)
        seconds = [f"{number * size / rate:.1f}" for number in voiced[:1] + voiced[-1:]]
        return Answer(f"speech from {' to '.join(seconds)} s", voiced)

    return task


# For models that amplify rounding: onnxruntime's own optimisations move their outputs by 3e-5.
_SENSITIVE = 5e-4
MODELS = [
    Model("piper", _piper, "s of speech", _SENSITIVE),
    Model("whisper", _whisper, "two pieces fit together"),
    Model("wav2vec2", _wav2vec2, "TWO PIECES FIT TOGETHER", _SENSITIVE),
    Model("silero-vad", partial(_silero_vad, RATE), "speech from 1."),
    Model("silero-vad-8k", partial(_silero_vad, 8000), "speech from 1."),
]
