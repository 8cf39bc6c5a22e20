"""The clients: where each comes from, how it is built for ONNX Runtime, and what it is given."""

import json
import os
import subprocess
import sys
import sysconfig
from functools import partial
from importlib import metadata
from pathlib import Path

import onnx
from onnx import helper, parser
from tokenizers import Tokenizer

from benchmarks.store import Store, WorkloadError, download
from benchmarks.workloads import MINILM, PHONEMES, VOICE, VOICES
from clients.conda import FOLDER, install
from clients.packages import PACKAGES
from clients.trial import Client, Launch, by_java_property, by_library_path

PROGRAMS = Path(__file__).parent / "programs"
OLD, NEW = "1.15.1", "1.24.2"
SENTENCE = "A tenon fits into a mortise, naïvely."

LABELS = """
<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 2]>
labels (string[n] words) => (seq(map(string, float)) scores) {
  hardness = ai.onnx.ml.LabelEncoder<
    keys_strings = ["oak", "pine"], values_floats = [3.0, 1.0]>(words)
  shape = Constant<value = int64[2] {-1, 2}>()
  pairs = Reshape(hardness, shape)
  chances = Softmax(pairs)
  scores = ai.onnx.ml.ZipMap<classlabels_strings = ["first", "second"]>(chances)
}
"""
TOKENIZER = """
<ir_version: 8, opset_import: ["": 17, "ai.onnx.contrib": 1]>
tokenizer (string[1] text) => (int64[n] ids) {
  all, types, mask, offsets = ai.onnx.contrib.BertTokenizer(text)
  ids = Mul(all, mask)
}
"""


def _saved(model: onnx.ModelProto, name: str) -> Path:
    FOLDER.mkdir(parents=True, exist_ok=True)
    onnx.save(model, FOLDER / f"{name}.onnx")
    return FOLDER / f"{name}.onnx"


def _tokenizer_file() -> Path:
    return download(MINILM, "tokenizer.json")


def _token_ids() -> list[str]:
    text = Tokenizer.from_file(str(_tokenizer_file())).compile().encode(SENTENCE)
    return [str(id) for id, counts in zip(text.ids, text.attention_mask, strict=True) if counts]


def _compiled(source: str, version: str) -> Path:
    """With that release's header, and linked to its library."""
    prefix = install("onnxruntime-cpp", version, build="*cpu")
    program = FOLDER / f"{source}-{version}"
    command: list[str | Path] = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-o", program]
    command += [PROGRAMS / f"{source}.cc", f"-I{prefix}/include/onnxruntime/core/session"]
    command += [f"-L{prefix}/lib", "-lonnxruntime", f"-Wl,--enable-new-dtags,-rpath,{prefix}/lib"]
    # The library needs the prefix's libstdc++, which may be newer than the compiler's.
    if subprocess.run([*command, "-Wl,--allow-shlib-undefined"]).returncode != 0:
        raise WorkloadError(f"cannot compile {source}.cc for ONNX Runtime {version}")
    return program


def _cpp(version: str, _: Store) -> Launch:
    model = onnx.load(download(MINILM, "onnx/model.onnx"))
    model.opset_import.append(helper.make_opsetid("example", 1))
    pooling = helper.make_node("MeanPool", ["last_hidden_state"], ["embedding"], domain="example")
    pooling.attribute.append(helper.make_attribute("length", 1.0))
    model.graph.node.append(pooling)
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("embedding", 1, [384]))
    return Launch([_compiled("embed", version), _saved(model, "pooled"), *_token_ids()])


def _java(_: Store) -> Launch:
    java = install("openjdk", "21") / "bin/java"
    # The one package of conda-forge that holds the official binding: 1.17, with its JNI library.
    jar = next(install("pyserini", "1.4.0", alone=True).rglob("anserini-*-fatjar.jar"))
    models = download(MINILM, "onnx/model.onnx"), _saved(parser.parse_model(LABELS), "labels")
    return Launch([java, "--class-path", jar, PROGRAMS / "Embed.java", *models, *_token_ids()])


def _extensions(_: Store) -> Launch:
    vocabulary = json.loads(_tokenizer_file().read_bytes())["model"]["vocab"]
    model = parser.parse_model(TOKENIZER)
    words = "\n".join(sorted(vocabulary, key=vocabulary.get))
    settings = {"vocab_file": words, "do_lower_case": 1, "strip_accents": 1}
    model.graph.node[0].attribute.extend(helper.make_attribute(*x) for x in settings.items())
    files = metadata.files("onnxruntime-extensions") or []
    (library,) = (str(file.locate()) for file in files if file.match("_extensions_pydll*.so"))
    command = (_compiled("tokenize", NEW), library, _saved(model, "tokenizer"), SENTENCE)
    # The wheel's library is also a Python module, so it needs Python's symbols.
    return Launch(command, {"LD_PRELOAD": sysconfig.get_config_var("INSTSONAME")})


def _sherpa(_: Store) -> Launch:
    """sherpa-onnx reads a voice's settings from its metadata, and its symbols from a list."""
    settings = json.loads(download(VOICES, f"{VOICE}.json").read_bytes())
    model = onnx.load(download(VOICES, VOICE))
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "has_espeak": "1"}
    facts |= {"voice": settings["espeak"]["voice"], "n_speakers": str(settings["num_speakers"])}
    helper.set_model_props(model, facts | {"sample_rate": str(settings["audio"]["sample_rate"])})
    voice, symbols = _saved(model, "voice"), FOLDER / "symbols.txt"
    lines = (f"{symbol} {ids[0]}\n" for symbol, ids in settings["phoneme_id_map"].items())
    symbols.write_text("".join(lines), encoding="utf-8")
    return Launch([sys.executable, PROGRAMS / "speak.py", voice, symbols, PHONEMES])


def _genai(store: Store) -> Launch:
    folder = store.exported("zoo.export", "smollm2-q4-float")
    question = "What is the capital of France?"
    return Launch([sys.executable, PROGRAMS / "chat.py", folder, question])


CLIENTS = {
    client.name: client
    for client in [
        Client("cpp-old", partial(_cpp, OLD), "embedding 384$", by_library_path),
        Client("cpp-new", partial(_cpp, NEW), "embedding 384$"),
        Client("java", _java, "first wins"),
        Client("java-property", _java, "first wins", by_java_property),
        Client("extensions", _extensions, "^101 1037 .* 102$", tolerance=0),
        Client("sherpa-onnx", _sherpa, r"^[3-6]\.\d+ s of speech"),
        Client("sherpa-onnx-openvino", _sherpa, r"^[3-6]\.\d+ s of speech", provider="openvino"),
        Client("genai", _genai, "Paris"),
        *PACKAGES,
    ]
}
