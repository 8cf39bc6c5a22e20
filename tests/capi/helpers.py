"""Tensors, sessions and callbacks in a line each, on top of the binding."""

import contextlib
import ctypes as c
import os
import threading

import numpy as np
import onnx
import onnx.parser
import pytest
from binding import POINTER, ROOT, Api, K, OrtError, fill, struct_named

BUILD = ROOT / os.environ.get("TENON_BUILD_DIR", "build/release")
FLOAT, INT64, STRING = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.STRING
PATIENCE = 20  # Seconds. Only a failing test waits so long.
AllocatorStruct = struct_named("OrtAllocator", "ort_api.h")
# A test of something that ONNX Runtime does otherwise. With run=False it is not tried there.
differs = pytest.mark.differs


def model(text, **weights):
    opsets = '"": 18, "ai.onnx.ml": 3, "com.microsoft": 1, "test": 1'
    proto = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]> {text}")
    for name, array in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto


DOUBLING = model("g (float[n] x) => (float[n] y) { [double] y = Add(x, x) }")


def floats(*values):
    return np.array(values, np.float32)


def array_at(address, kind, count):
    return list((kind * count).from_address(address)) if count else []


@contextlib.contextmanager
def fails(code, words=None):
    """`words` are sought only in Tenon's messages."""
    with pytest.raises(OrtError) as caught:
        yield
    assert caught.value.code == code, caught.value
    if words and not os.environ.get("TENON_TEST_RUNTIME"):
        assert words in str(caught.value)


class Ort(Api):
    env = None

    def use_env(self):
        if self.env not in self.owned:
            self.env = self.CreateEnv(K.LOGGING_LEVEL_ERROR, "test")
        return self.env

    def allocator(self):
        return self.GetAllocatorWithDefaultOptions()

    def cpu(self, kind=K.OrtDeviceAllocator):
        return self.CreateCpuMemoryInfo(kind, K.OrtMemTypeDefault)

    def take_text(self, address):
        text = c.string_at(address).decode()
        self.AllocatorFree(self.allocator(), address)
        return text

    def sized_text(self, function, *arguments):
        """From a function that fills the caller's buffer, and refuses one that is too short."""
        size = c.c_size_t()
        function(*arguments, None, size)
        buffer, short = c.create_string_buffer(size.value), c.c_size_t(size.value - 1)
        with fails(K.INVALID_ARGUMENT):
            function(*arguments, buffer, short)
        assert short.value == size.value
        function(*arguments, buffer, size)
        return buffer.value.decode()

    def pairs(self, handle):
        keys, values, count = self.GetKeyValuePairs(handle)
        texts = [array_at(one, c.c_char_p, count) for one in (keys, values)]
        return {key.decode(): value.decode() for key, value in zip(*texts, strict=True)}

    def tensor(self, array):
        """Numbers stay where they are."""
        shape = (array.shape, array.ndim)
        if array.dtype.kind == "U":
            value = self.CreateTensorAsOrtValue(self.allocator(), *shape, STRING)
            self.FillStringTensor(value, array.ravel().tolist(), array.size)
            return value
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return self.CreateTensorWithDataAsOrtValue(self.cpu(), array, array.nbytes, *shape, kind)

    def described(self, info):
        """The element type and the shape."""
        dims = np.zeros(self.GetDimensionsCount(info), np.int64)
        self.GetDimensions(info, dims, dims.size)
        return self.GetTensorElementType(info), dims.tolist()

    def declared(self, type_info):
        return self.described(self.CastTypeInfoToTensorInfo(type_info))

    def strings(self, value, count):
        size, offsets = self.GetStringTensorDataLength(value), np.zeros(count, np.uint64)
        buffer = c.create_string_buffer(size + 1)
        self.GetStringTensorContent(value, buffer, size, offsets, count)
        bounds = [*offsets.tolist(), size]
        return [buffer.raw[bounds[i] : bounds[i + 1]].decode() for i in range(count)]

    def array(self, value):
        """Numbers are a view of the tensor."""
        kind, shape = self.described(self.GetTensorTypeAndShape(value))
        if kind == STRING:
            return np.reshape(self.strings(value, int(np.prod(shape))), shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
        size = int(np.prod(shape)) * dtype.itemsize
        data = (
            (c.c_char * size).from_address(self.GetTensorMutableData(value))
            if size
            else bytearray()
        )
        return np.frombuffer(data, dtype).reshape(shape)

    def options(self, config=None):
        self.use_env()
        options = self.CreateSessionOptions()
        for key, value in (config or {}).items():
            self.AddSessionConfigEntry(options, key, value)
        return options

    def session(self, proto=DOUBLING, options=None):
        data = proto.SerializeToString()
        return self.CreateSessionFromArray(self.use_env(), data, len(data), options)

    def run_values(self, session, inputs, outputs=("y",), options=None):
        values = [self.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs.values()]
        results = (POINTER * len(outputs))()
        self.Run(session, options, [*inputs], values, len(inputs), outputs, len(outputs), results)
        return [self.own(result, "Value") for result in results]

    def run(self, session, options=None, **inputs):
        """The output "y", as lists."""
        (value,) = self.run_values(session, inputs, options=options)
        result = self.array(value).tolist()
        self.ReleaseValue(value)
        return result


class Logger:
    """Pass `hear` as a logging function."""

    def __init__(self):
        self.lines = []

    def hear(self, state, level, _category, log_id, location, message):
        self.lines.append((state, level, log_id.decode(), location.decode(), message.decode()))

    def take(self, words=""):
        lines, self.lines = self.lines, []
        return [line for line in lines if words in line[-1]]


class CountingAllocator:
    """A program's own. Its addresses are multiples of 16, and not of 64."""

    def __init__(self, ort, kind=K.OrtDeviceAllocator):
        self.live, self.sizes = {}, []
        memory = ort.cpu(kind)
        self.struct = fill(
            AllocatorStruct(version=17), Alloc=self.give, Free=self.take, Info=lambda _: memory
        )
        ort.kept.append(self)

    def give(self, _, size):
        block = np.empty(size + 128, np.uint8)
        address = block.ctypes.data // 64 * 64 + 80
        self.live[address] = block
        self.sizes.append(size)
        return address

    def take(self, _, address):
        del self.live[address]


class ThreadMaker:
    """A program's own way to make threads."""

    def __init__(self):
        self.threads, self.states, self.joined = [], [], 0

    def create(self, state, work, argument):
        thread = threading.Thread(target=c.CFUNCTYPE(None, POINTER)(work), args=[argument])
        self.threads.append(thread)
        self.states.append(state)
        thread.start()
        return len(self.threads)

    def join(self, handle):
        self.threads[handle - 1].join()
        self.joined += 1
