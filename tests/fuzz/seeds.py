"""Writes what the fuzz targets start from: seeds.py SPECIMENS FOLDER."""

import io
import json
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from PIL import Image

RNG = np.random.default_rng(0)
ARRAYS = [
    *(np.arange(6).reshape(2, 3).astype(code) for code in ("?", "i1", ">i4", "u8", "f2", ">c8")),
    np.asfortranarray(RNG.random((2, 1, 3), np.float32)),
    np.array(2.5),
    np.zeros((0, 2), np.int64),
    np.array(["", "café"]),
    np.array([b"ab", b"c"]),
]


def saved(save, *arguments, **named):
    save(stream := io.BytesIO(), *arguments, **named)
    return stream.getvalue()


def models(specimens):
    """Two for each set of operators. Their inputs become defaults, so a mutation can reach them."""
    by_kind = {}
    for path in sorted(specimens.iterdir(), key=lambda path: (path.stat().st_size, path.name)):
        by_kind.setdefault(path.name[:8], []).append(path)
    for path in (path for same in by_kind.values() for path in {same[0], same[len(same) // 2]}):
        content, feeds = pickle.loads(path.read_bytes())
        model = onnx.load_from_string(content)
        model.ir_version = max(model.ir_version, 4)
        weights = {weight.name for weight in model.graph.initializer}
        for value in model.graph.input:
            array = feeds.get(value.name)
            if isinstance(array, np.ndarray) and array.dtype.isnative and value.name not in weights:
                model.graph.initializer.append(numpy_helper.from_array(array, value.name))
                value.type.tensor_type.ClearField("shape")
        if model.ByteSize() <= 8192:
            yield model.SerializeToString()


def sound_model():
    """It has a table and a packed matrix, each large enough to be cached."""
    nodes = [helper.make_node("Gather", ["t", "i"], ["x"])]
    nodes.append(helper.make_node("MatMul", ["x", "m"], ["y"]))
    weights = {name: RNG.random((128, 128), np.float32) for name in "tm"} | {"i": np.arange(128)}
    graph = helper.make_graph(
        nodes,
        "sound",
        [helper.make_tensor_value_info("i", onnx.TensorProto.INT64, ["n"])],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def options():
    yield b"pcpu:precision=bf16:fallback=false,CPUExecutionProvider\ndn=128\nv=x\n"
    yield b"pcpu:exclude_ops=Gather+com.a.B:exclude_nodes=x*+y\noprecision=f32\n"
    yield b"t=ab\ncsession.intra_op_thread_affinities=1,2;1-2\nctenon.cache_limit=12\n"
    yield b"ctenon.memory_limit=1\nrmemory.enable_memory_arena_shrinkage=cpu:0;gpu:0\n"
    flags = ["disable_cpu_ep_fallback", "set_denormal_as_zero", "use_env_allocators"]
    flags += ["intra_op.allow_spinning", "allow_released_opsets_only", "save_model_format"]
    yield "".join(f"csession.{flag}=1\n" for flag in flags).encode()


def json_texts():
    values = [[[1, 2, 3], [4, 5, 6]], [1.5e3, "NaN", -0.0], True, [], [[1, 0]], ["a", "é"]]
    values += [{"x": [[0, 1]], "skipped": {"a": [None]}}, {"m": {"1": 2}}, {"s": [{"a": 1}]}]
    for choice in (0, 6, 7, 8, 9, 13, 16, 21, 32, 64, 160, 224):
        yield from (bytes([choice]) + json.dumps(value).encode() for value in values)
    yield from (b"\0" + "[1,\r\n2]".encode(code) for code in ("utf-16", "utf-8-sig"))


def archives():
    yield saved(np.savez)
    for save in (np.savez, np.savez_compressed):
        yield from (saved(save, array, y=ARRAYS[0]) for array in ARRAYS)


def tensor_protos():
    for array in ARRAYS[:-1]:
        native = array.astype(object if array.dtype.kind == "U" else array.dtype.newbyteorder("="))
        tensor = numpy_helper.from_array(native, "x")
        yield tensor.SerializeToString()
        yield helper.make_tensor("x", tensor.data_type, array.shape, native).SerializeToString()


def images():
    picture = Image.fromarray(RNG.integers(0, 256, (3, 5, 3), np.uint8))
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        yield saved(picture.convert(mode).save, "bmp")
    for mode in ("1", "L", "RGB"):
        yield saved(picture.convert(mode).save, "ppm")
    yield from (b"P1 2 1 0 1", b"P2 # note\n2 1 300 7 299", b"P3 1 1 9 1 2 3")
    for compression in (1, 2, 3):  # Run lengths and bit fields, which Pillow does not write.
        bmp = bytearray(saved(picture.convert("RGBA" if compression == 3 else "P").save, "bmp"))
        struct.pack_into("<I", bmp, 30, compression)
        yield bytes(bmp)


def adapters(folder):
    adapter = onnxruntime.AdapterFormat()
    tensors = {"a": np.ones((2, 3), np.float32), "b": np.arange(2)}
    adapter.set_parameters(
        {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in tensors.items()}
    )
    adapter.export_adapter(str(folder / "seed.onnx_adapter"))
    yield (folder / "seed.onnx_adapter").read_bytes()


def main(specimens, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.onnx").exists():
        onnx.save(sound_model(), folder / "model.onnx")
    write_npy = np.lib.format.write_array
    seeds = {
        "model": models(specimens),
        "options": options(),
        "cache": (bytes([file, how, 0, 0, 1]) + b"x" for file in range(3) for how in range(8)),
        "adapter": adapters(folder),
        "npy": (saved(write_npy, x, (version, 0)) for x in ARRAYS for version in (1, 2, 3)),
        "npz": archives(),
        "json": json_texts(),
        "tensor_proto": tensor_protos(),
        "image": images(),
    }
    for target, contents in seeds.items():
        (corpus := folder / "corpus" / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(contents):
            (corpus / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
