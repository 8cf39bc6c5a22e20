"""A language model with seeded 4-bit weights, laid out as ONNX Runtime GenAI's builder does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32
MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Decoder:
    layers: int = 4
    heads: int = 9
    kv_heads: int = 3
    head_size: int = 64
    inner: int = 1536
    vocabulary: int = 8192
    positions: int = 256
    dtype: DTypeLike = np.float32

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def caches(self) -> list[str]:
        return [f"{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]

    def build(self) -> onnx.ModelProto:
        """Gives the logits, and then the caches in the order of `caches`."""
        return _Builder(self).model()

    def feed(self, tokens: int, past: int) -> dict[str, NDArray[Any]]:
        rng = np.random.default_rng(0)
        cache = (1, self.kv_heads, past, self.head_size)
        return {
            "input_ids": rng.integers(self.vocabulary, size=(1, tokens)),
            "attention_mask": np.ones((1, past + tokens), np.int64),
            **{f"past.{name}": rng.normal(size=cache).astype(self.dtype) for name in self.caches},
        }


class _Builder:
    def __init__(self, sizes: Decoder) -> None:
        self._sizes = sizes
        self._rng = np.random.default_rng(0)
        self._graph = onnx.GraphProto(name="decoder")
        turns = 1e4 ** -np.linspace(0, 1, sizes.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(sizes.positions), turns)
        self._rotation = [self._floats(np.cos(angles)), self._floats(np.sin(angles))]

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _floats(self, array: NDArray[Any]) -> str:
        return self._constant(array.astype(self._sizes.dtype))

    def _add(self, op: str, *inputs: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        name = f"{op}{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [name, *more], name, **attributes))
        return name

    def _project(self, x: str, depth: int, columns: int) -> str:
        blocks = (columns, depth // BLOCK)
        weights = self._constant(self._rng.integers(256, size=(*blocks, BLOCK // 2), dtype="uint8"))
        # Signed, so that the weights' mean of -0.5 cancels out.
        scales = self._floats(self._rng.normal(size=blocks).ravel() / (5 * depth**0.5))
        sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
        return self._add("MatMulNBits", x, weights, scales, domain=MICROSOFT, **sizes)

    def _gain(self) -> str:
        return self._floats(self._rng.uniform(0.5, 1.5, self._sizes.width))

    def _add_and_normalize(self, residual: str, x: str) -> tuple[str, str]:
        total = f"{x}.sum"
        op, more = "SkipSimplifiedLayerNormalization", ("", "", total)
        return total, self._add(op, residual, x, self._gain(), more=more, domain=MICROSOFT)

    def _lengths(self) -> list[str]:
        one = self._constant(np.array([1]))
        counts = self._add("Sub", self._add("ReduceSum", "attention_mask", one, keepdims=0), one)
        shape = self._add("Shape", "attention_mask")
        total = self._add("Gather", shape, self._constant(np.array(1)))
        return [self._add("Cast", value, to=TensorProto.INT32) for value in (counts, total)]

    def _attend(self, x: str, layer: int, lengths: list[str]) -> str:
        sizes = self._sizes
        packed = self._project(x, sizes.width, (sizes.heads + 2 * sizes.kv_heads) * sizes.head_size)
        caches = sizes.caches[2 * layer : 2 * layer + 2]
        context = self._add(
            "GroupQueryAttention",
            *(packed, "", "", *(f"past.{name}" for name in caches), *lengths, *self._rotation),
            more=tuple(f"present.{name}" for name in caches),
            domain=MICROSOFT,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            do_rotary=1,
        )
        return self._project(context, sizes.width, sizes.width)

    def _feed_forward(self, x: str) -> str:
        width, inner = self._sizes.width, self._sizes.inner
        gate, up = self._project(x, width, inner), self._project(x, width, inner)
        opened = self._add("Mul", gate, self._add("Sigmoid", gate))
        return self._project(self._add("Mul", opened, up), inner, width)

    def model(self) -> onnx.ModelProto:
        sizes, graph = self._sizes, self._graph
        lengths = self._lengths()
        table = self._floats(self._rng.normal(size=(sizes.vocabulary, sizes.width)))
        residual = self._add("Gather", table, "input_ids")
        x = self._add("SimplifiedLayerNormalization", residual, self._gain(), axis=-1)
        for layer in range(sizes.layers):
            residual, x = self._add_and_normalize(residual, self._attend(x, layer, lengths))
            residual, x = self._add_and_normalize(residual, self._feed_forward(x))
        self._project(x, sizes.width, sizes.vocabulary)
        graph.node[-1].output[0] = "logits"

        declare = helper.make_tensor_value_info
        floats = helper.np_dtype_to_tensor_dtype(np.dtype(sizes.dtype))
        graph.input.append(declare("input_ids", TensorProto.INT64, ["batch", "tokens"]))
        graph.input.append(declare("attention_mask", TensorProto.INT64, ["batch", "total"]))
        graph.output.append(declare("logits", floats, ["batch", "tokens", sizes.vocabulary]))
        for name in sizes.caches:
            for values, time, length in (
                (graph.input, "past", "past"),
                (graph.output, "present", "total"),
            ):
                shape: list[str | int] = ["batch", sizes.kv_heads, length, sizes.head_size]
                values.append(declare(f"{time}.{name}", floats, shape))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
