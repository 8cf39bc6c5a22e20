"""Makes the suite's models that the zoo lacks. Needs requirements/export.txt."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import torch
import torchvision

IMAGE_SHAPE = (3, 224, 224)


def calibrated(model: torch.nn.Module) -> torch.nn.Module:
    """Gives an untrained model the BatchNorm statistics of random images.

    With the initial statistics, activations shrink layer by layer until only the last bias is left
    in the output, and a wrong convolution would go unnoticed.
    """
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.uniform_(module.bias, 0.0, 1.0)
    with torch.no_grad():
        model.train()(torch.randn(4, *IMAGE_SHAPE))
    return model


def trained(name: str) -> torch.nn.Module:
    import timm

    return timm.create_model(f"{name}.a1_in1k", pretrained=True)


def export(model: torch.nn.Module, path: Path) -> None:
    # The TorchScript exporter is deprecated, but it wrote most of the models that are in use.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            model.eval(),
            (torch.zeros(1, *IMAGE_SHAPE),),
            path,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def resnet50_qdq(path: Path) -> None:
    """By onnxruntime's quantiser, and calibrated on the noise that it is fed."""
    from onnxruntime import quantization

    feeds = iter([{"image": torch.randn(1, *IMAGE_SHAPE).numpy()} for _ in range(8)])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as original:
        export(trained("resnet50"), Path(original.name))
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantization.quantize_static(
            original.name,
            path,
            reader,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Or onnxruntime's sums saturate on AVX2.
        )


def trees(path: Path) -> None:
    """A forest of 500 trees for scikit-learn's digits."""
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = load_digits(return_X_y=True)
    forest = RandomForestClassifier(500, random_state=0).fit(rows, labels)
    opsets = {"": 17, "ai.onnx.ml": 3}
    example = rows[:1].astype("float32")
    model = to_onnx(forest, example, target_opset=opsets, options={"zipmap": False})
    path.write_bytes(model.SerializeToString())


MODELS: dict[str, Callable[[Path], None]] = {
    "resnet18": lambda path: export(trained("resnet18"), path),
    "resnet50": lambda path: export(trained("resnet50"), path),
    "resnet50-qdq": resnet50_qdq,
    "mobilenet_v2": lambda path: export(calibrated(torchvision.models.mobilenet_v2()), path),
    "trees": trees,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    MODELS[arguments.model](arguments.output)


if __name__ == "__main__":
    main()
