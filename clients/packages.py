"""The clients that are Python packages. They share an environment, in which onnxruntime is too."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.store import ROOT, Store, WorkloadError, download
from benchmarks.workloads import MINILM, VOICE, VOICES
from clients.conda import FOLDER
from clients.trial import Client, Launch, ProgramError, run

LINES = ["A tenon fits into a mortise.", "Glue it, and clamp it for 24 hours."]
VOICE_RATE, LISTENERS_RATE = 22050, 16000


@functools.cache
def _python() -> Path:
    folder = ROOT / "build/packages-venv"
    script = 'set -e; source "$0"; sync_environment "$1" build packages'
    if subprocess.run(
        ["bash", "-c", script, ROOT / "scripts/common.sh", folder], stdout=sys.stderr
    ).returncode:
        raise WorkloadError("cannot install requirements/packages.txt")
    return folder / "bin/python"


def _launch(program: str, *arguments: str | Path) -> Launch:
    return Launch([_python(), Path(__file__).parent / f"programs/python/{program}.py", *arguments])


def _magika(_: Store) -> Launch:
    names = ["clients/main.py", "core/graph/graph.cc", "scripts/bootstrap", "docs/architecture.md"]
    return _launch("identify", *(ROOT / name for name in names))


def _piper(_: Store) -> Launch:
    return _launch(
        "say", download(VOICES, VOICE), download(VOICES, f"{VOICE}.json"), " ".join(LINES)
    )


def _silero(store: Store) -> Launch:
    """It hears what Piper says on onnxruntime, between two silent seconds."""
    try:
        said = run(_piper(store)).numbers
    except ProgramError as error:
        raise WorkloadError(f"piper-tts fails on ONNX Runtime: {error}") from None
    times = np.arange(0, len(said), VOICE_RATE / LISTENERS_RATE)
    samples = np.pad(np.interp(times, np.arange(len(said)), said), LISTENERS_RATE)
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.save(FOLDER / "speech.npy", samples.astype(np.float32))
    return _launch("listen", FOLDER / "speech.npy")


def _fastembed(_: Store) -> Launch:
    """Its own copy of this model is in another repository, with the files side by side."""
    (folder := FOLDER / "minilm").mkdir(parents=True, exist_ok=True)
    settings = ("config", "tokenizer", "tokenizer_config", "special_tokens_map")
    for name in ("onnx/model.onnx", *(f"{name}.json" for name in settings)):
        (link := folder / Path(name).name).unlink(missing_ok=True)
        link.symlink_to(download(MINILM, name).resolve())
    return _launch("search", folder, "a joint in wood", "The soup is cold.", *LINES)


def _optimum(_: Store) -> Launch:
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return _launch("classify", model, "The joint is beautiful.", "The glue has failed again.")


PACKAGES = [
    Client("magika", _magika, "python cpp shell markdown"),
    Client("rapidocr", lambda _: _launch("read", *LINES), "tenon fits into a mortise.*24 hours"),
    Client("piper-tts", _piper, r"^[3-6]\.\d+ s of speech"),
    Client("silero-vad", _silero, r"^speech from (0\.9|1\.\d) to"),
    Client("fastembed", _fastembed, "tenon fits"),
    Client("optimum", _optimum, "POSITIVE NEGATIVE"),
    Client(
        "optimum-decoder",
        lambda _: _launch("go_on", "distilbert/distilgpt2", "One, two, three,"),
        "four",
    ),
]
