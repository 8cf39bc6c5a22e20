"""Makes those of the zoo's models that are not downloaded as ONNX. Needs requirements/export.txt.

Each is written by the tool that its users would choose, with that tool's defaults, into a folder
that also holds its configuration and its tokenizer, if it has them.
"""

import argparse
import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def with_optimum(repository: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repository, folder, task=task, do_validation=False)
    if (folder / "decoder_model_merged.onnx").exists():
        for half in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
            (folder / half).unlink()


def with_genai_builder(repository: str, precision: str, *options: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(repository, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", precision]
        command += ["-e", "cpu", "-i", source, "-o", str(folder), "-c", scratch]
        subprocess.run([*command, "--extra_options", "hf_token=false", *options], check=True)


def from_wheel(package: str, files: str, folder: Path) -> None:
    """For a package that is installed here because it depends on torch."""
    folder.mkdir()
    for file in metadata.files(package) or []:
        if file.match(files):
            shutil.copy(file.locate(), folder)


def minilm_float16(folder: Path) -> None:
    import onnx
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    folder.mkdir()
    onnx.save(convert_float_to_float16(model, keep_io_types=True), folder / "model.onnx")


def minilm_4_bits(folder: Path, *, normal_float: bool) -> None:
    """As integers for MatMulNBits, or as bitsandbytes' NF4 for MatMulBnb4."""
    import onnx
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.INFO)  # They report on every node.
    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    if normal_float:
        quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
    else:
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    folder.mkdir()
    quantizer.model.save_model_to_file(str(folder / "model.onnx"))


EXPORTERS: dict[str, Callable[..., None]] = {
    "vit": partial(with_optimum, "google/vit-base-patch16-224", "image-classification"),
    "detr": partial(with_optimum, "facebook/detr-resnet-50", "object-detection"),
    "bert": partial(with_optimum, "google-bert/bert-base-uncased", "fill-mask"),
    "bert-encoder": partial(with_optimum, "google-bert/bert-base-uncased", "feature-extraction"),
    "gpt2": partial(with_optimum, "openai-community/gpt2", "text-generation-with-past"),
    "t5": partial(with_optimum, "google-t5/t5-small", "text2text-generation-with-past"),
    "whisper": partial(
        with_optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"
    ),
    "wav2vec2": partial(
        with_optimum, "facebook/wav2vec2-base-960h", "automatic-speech-recognition"
    ),
    "smollm2": partial(with_genai_builder, SMOLLM2, "fp32"),
    "smollm2-q4": partial(with_genai_builder, SMOLLM2, "int4"),
    "smollm2-q4-float": partial(with_genai_builder, SMOLLM2, "int4", "int4_accuracy_level=1"),
    "minilm-fp16": minilm_float16,
    "minilm-q4": partial(minilm_4_bits, normal_float=False),
    "minilm-bnb4": partial(minilm_4_bits, normal_float=True),
    "silero-vad": partial(from_wheel, "silero-vad", "*.onnx"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=EXPORTERS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    EXPORTERS[arguments.model](folder=arguments.output)


if __name__ == "__main__":
    main()
