"""Exports an image model to ONNX, with a dynamic batch. Needs torch, torchvision and timm."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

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


def trained_resnet50() -> torch.nn.Module:
    import timm

    return timm.create_model("resnet50.a1_in1k", pretrained=True)


MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet50": trained_resnet50,
    "mobilenet_v2": lambda: calibrated(torchvision.models.mobilenet_v2()),
}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    export(MODELS[arguments.model](), arguments.output)


if __name__ == "__main__":
    main()
