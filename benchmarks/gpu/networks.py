"""Well-known architectures with seeded weights. Needs torch, torchvision and transformers."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers

from benchmarks.export import calibrated
from benchmarks.worker import Tensors


@dataclass(frozen=True)
class Network:
    module: Any  # It takes the values of a feed, in their order, and gives one tensor.
    feed: Callable[[int], Tensors]  # For a batch size.

    def export(self, path: Path) -> None:
        """The batch size stays free."""
        feed = self.feed(2)
        # Tracing runs the model, which in float16 is very slow on a CPU.
        device = "cuda" if torch.cuda.is_available() else "cpu"
        module = copy.deepcopy(self.module).to(device)
        if isinstance(module, _OneOutput):
            # The exporter spells PyTorch's fused attention with a mix of float16 and float32.
            module.model.set_attn_implementation("eager")
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                module,
                tuple(torch.from_numpy(value).to(device) for value in feed.values()),
                path,
                input_names=list(feed),
                output_names=["result"],
                dynamic_axes={name: {0: "batch"} for name in (*feed, "result")},
                opset_version=17,
                dynamo=False,
            )


class _OneOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, *values: Any) -> Any:
        return getattr(self.model(**dict(zip(self.inputs, values, strict=True))), self.output)


def _pixels(batch: int, size: int, dtype: str) -> Tensors:
    return {"image": np.random.default_rng(0).normal(size=(batch, 3, size, size)).astype(dtype)}


def _text(batch: int, length: int) -> Tensors:
    mask = np.ones((batch, length), np.int64)
    mask[1::2, length // 2 :] = 0
    return {"input_ids": np.random.default_rng(0).integers(1000, size=mask.shape), "mask": mask}


def make(name: str, dtype: str, *, small: bool) -> Network:
    """`small` shrinks the inputs and the transformers, so that an emulated GPU can run them."""
    torch.manual_seed(0)
    size, length = (32, 8) if small else (224, 128)
    shrink = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2} if small else {}
    text = ["input_ids", "attention_mask"]
    if name == "bert":
        model = transformers.BertModel(transformers.BertConfig(**shrink))
        module = _OneOutput(model, text, "pooler_output")
    elif name == "gpt2":
        model = transformers.GPT2Model(transformers.GPT2Config(use_cache=False, **shrink))
        module = _OneOutput(model, text, "last_hidden_state")
    elif name == "vit":
        model = transformers.ViTModel(transformers.ViTConfig(image_size=size, **shrink))
        module = _OneOutput(model, ["pixel_values"], "pooler_output")
    else:
        module = calibrated(torchvision.models.get_model(name))
    module = module.eval().to(getattr(torch, dtype))
    if name in ("bert", "gpt2"):
        return Network(module, lambda batch: _text(batch, length))
    return Network(module, lambda batch: _pixels(batch, size, dtype))
