"""Custom operators whose functions are Python's."""

import ctypes as c
import threading

from binding import POINTER, K, OrtError, fill, struct_named
from helpers import FLOAT, PATIENCE, model

OperatorStruct = struct_named("OrtCustomOp", "ort_custom_op.inc")
REQUIRED, OPTIONAL, VARIADIC = range(3)
ANY = 0
UNARY = model("g (float[n] x) => (float[n] y) { [mine] y = test.Op(x) }")


class Operator:
    """`inputs` and `outputs` hold types, or pairs of a type and a characteristic.

    An OrtError from `create`, `compute` or `infer` becomes a status. Any other exception, such as a
    failed assertion, also fails the test.
    """

    def __init__(self, ort, compute, inputs=(FLOAT,), outputs=(FLOAT,), name="Op", **more):
        self.ort, self.created, self.destroyed = ort, 0, 0
        self.name = c.create_string_buffer(name.encode())
        self.provider = more.get("provider") and c.create_string_buffer(more["provider"].encode())
        self.struct = OperatorStruct(version=18)
        for side, given in (("Input", inputs), ("Output", outputs)):
            pairs = [one if isinstance(one, tuple) else (one, REQUIRED) for one in given]
            functions = {
                f"Get{side}TypeCount": lambda _, pairs=pairs: len(pairs),
                f"Get{side}Type": lambda _, i, pairs=pairs: pairs[i][0],
                f"Get{side}Characteristic": lambda _, i, pairs=pairs: pairs[i][1],
                f"GetVariadic{side}MinArity": lambda _: more.get("least", 1),
                f"GetVariadic{side}Homogeneity": lambda _: more.get("homogeneous", 1),
            }
            fill(self.struct, **functions)
        self.create = more.get("create", lambda _: None)
        fill(
            self.struct,
            GetName=lambda _: c.addressof(self.name),
            GetExecutionProviderType=lambda _: self.provider and c.addressof(self.provider),
            GetInputMemoryType=lambda _, i: -2 if i in more.get("on_host", ()) else 0,
            CreateKernelV2=self.guarded(self.create_kernel),
            KernelComputeV2=self.guarded(lambda _, context: compute(context)),
            KernelDestroy=self.destroy,
        )
        if "infer" in more:
            fill(self.struct, InferOutputShapeFn=self.guarded(lambda _, on: more["infer"](on)))
        if "since" in more:
            fill(self.struct, GetStartVersion=lambda _: more["since"])
        ort.kept.append(self)

    def guarded(self, function):
        def call(*arguments):
            try:
                function(*arguments)
            except OrtError as error:
                return self.ort.CreateStatus(error.code, str(error))
            except BaseException as error:
                self.ort.escaped.append(error)
                return self.ort.CreateStatus(K.FAIL, repr(error))
            return None

        return call

    def create_kernel(self, _op, _api, info, kernel):
        self.create(info)
        self.created += 1
        POINTER.from_address(kernel).value = self.created

    def destroy(self, _):
        self.destroyed += 1


def with_operators(ort, *operators, options=None, domain="test"):
    options = options or ort.options()
    handle = ort.CreateCustomOpDomain(domain)
    for operator in operators:
        ort.CustomOpDomain_Add(handle, operator.struct)
    ort.AddCustomOpDomain(options, handle)
    return options


def read(ort, context, index=0):
    value = ort.KernelContext_GetInput(context, index)
    return None if value is None else ort.array(value)


def write(ort, context, array, index=0):
    value = ort.KernelContext_GetOutput(context, index, array.shape, array.ndim)
    if array.dtype.kind == "U":
        ort.FillStringTensor(value, array.ravel().tolist(), array.size)
    else:
        ort.array(value)[...] = array


def spy(ort, look, options=None, proto=UNARY, **more):
    """A session whose operator calls look(context), and then copies its input."""

    def compute(context):
        look(context)
        write(ort, context, read(ort, context))

    return ort.session(proto, with_operators(ort, Operator(ort, compute, **more), options=options))


def on_threads(ort, count, look, options):
    """What `look` gives on each of `count` threads that are in one ParallelFor at the same time."""
    meeting, seen = threading.Barrier(count, timeout=PATIENCE), {}

    def body(_state, _index):
        meeting.wait()
        seen[threading.get_native_id()] = look()

    def compute(context):
        ort.KernelContext_ParallelFor(context, body, count, 0, None)

    return spy(ort, compute, options), seen
