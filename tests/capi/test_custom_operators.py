"""Operators that a program defines in ONNX Runtime's way."""

import ctypes as c

import numpy as np
import pytest
from binding import POINTER, K, OrtError, fill
from custom import ANY, OPTIONAL, UNARY, VARIADIC, Operator, read, spy, with_operators, write
from helpers import BUILD, FLOAT, INT64, STRING, array_at, differs, fails, floats, model

LIBRARY = BUILD / "tests/plugins/ort/libortextensions.so"
TWICE = model("g (float[n] x) => (float[n] y) { y = test.Twice(x) }")
WITH_ATTRIBUTES = model("""g (float[n] x) => (float[n] y) { [mine] y = test.Op<
    f = 1.5, i = 7, s = "text", fs = [1.0, 2.0], ints = [3, 4], ss = ["a", "bc"],
    t = int64[2] {5, 6}>(x) }""")


def scaling(ort, factor, **more):
    return Operator(ort, lambda context: write(ort, context, read(ort, context) * factor), **more)


def test_each_node_has_a_kernel_for_as_long_as_the_session_lives(ort):
    operator = scaling(ort, 3)
    proto = model("g (float[n] x) => (float[n] y) { a = test.Op(x)  b = Neg(a)  y = test.Op(b) }")
    session = ort.session(proto, with_operators(ort, operator))
    assert [ort.run(session, x=x) for x in (floats(1, 2), floats())] == [[-9, -18], []]
    assert (operator.created, operator.destroyed) == (2, 0)
    ort.ReleaseSession(session)
    assert operator.destroyed == 2
    with pytest.raises(OrtError, match=r"test.Op"):
        ort.session(proto)


def test_a_kernel_decides_shapes_and_handles_strings(ort):
    def split(context):
        words = np.array(read(ort, context)[0].split())
        write(ort, context, words)
        write(ort, context, np.int64(np.char.str_len(words)), 1)

    proto = model("""g (string[1] x) => (string[m] y, int64[1] total) {
        y, sizes = test.Op(x)  total = ReduceSum(sizes) }""")
    session = ort.session(
        proto, with_operators(ort, Operator(ort, split, [STRING], [STRING, INT64]))
    )
    values = ort.run_values(session, {"x": np.array(["a größe bc"])}, ["y", "total"])
    assert [ort.array(value).tolist() for value in values] == [["a", "größe", "bc"], [8]]


def test_optional_operands_that_are_left_out_are_null(ort):
    seen = []

    def look(context):
        seen.append(
            (ort.KernelContext_GetInputCount(context), ort.KernelContext_GetOutputCount(context))
        )
        seen.append([read(ort, context, i) is None for i in range(4)])
        seen.append(ort.KernelContext_GetOutput(context, 1, [1], 1))

    proto = model('g (float[n] x) => (float[n] y) { y = test.Op(x, "", x) }')
    maybe = (FLOAT, OPTIONAL)
    session = spy(
        ort, look, proto=proto, inputs=[FLOAT, maybe, maybe, maybe], outputs=[FLOAT, maybe]
    )
    assert ort.run(session, x=floats(1)) == [1]
    assert seen == [(3, 1), [False, True, False, True], None]


def test_variadic_operands_of_mixed_types(ort):
    def reverse(context):
        count = ort.KernelContext_GetInputCount(context)
        for i in range(count):
            write(ort, context, read(ort, context, count - 1 - i), i)

    many = [(ANY, VARIADIC)]
    options = with_operators(ort, Operator(ort, reverse, many, many, homogeneous=0, least=2))
    proto = model("g (float[1] x, int64[1] i) => (int64[1] y, float[1] z) { y, z = test.Op(x, i) }")
    assert ort.run(ort.session(proto, options), x=floats(1), i=np.int64([5])) == [5]
    with pytest.raises(OrtError, match=r"at least 2|not in range"):
        ort.session(UNARY, options)


def test_an_output_of_any_type_has_its_inputs(ort):
    options = with_operators(ort, scaling(ort, 2, inputs=[ANY], outputs=[ANY]))
    proto = model("g (int64[n] x) => (int64[n] y) { a = test.Op(x)  y = Neg(a) }")
    assert ort.run(ort.session(proto, options), x=np.int64([4])) == [-8]


def test_operators_of_one_name_are_told_apart_by_type(ort):
    options = with_operators(ort, scaling(ort, 2), scaling(ort, 3, inputs=[INT64], outputs=[INT64]))
    assert ort.run(ort.session(UNARY, options), x=floats(1)) == [2]
    text = "g ({0}[n] x) => ({0}[n] y) {{ y = test.Op(x) }}"
    assert ort.run(ort.session(model(text.format("int64")), options), x=np.int64([1])) == [3]
    with fails(K.INVALID_GRAPH, "expected float32, found float64"):
        ort.session(model(text.format("double")), options)


def test_an_operator_needs_the_opset_that_it_starts_at(ort):
    options, proto = (
        with_operators(ort, scaling(ort, 2, since=2)),
        model("g (float[n] x) => (float[n] y) { y = test.Op(x) }"),
    )
    with pytest.raises(OrtError, match=r"test.Op"):
        ort.session(proto, options)
    proto.opset_import[-1].version = 3
    assert ort.run(ort.session(proto, options), x=floats(1)) == [2]


def test_an_operator_can_replace_a_standard_one(ort):
    options = with_operators(ort, scaling(ort, 5, name="Neg"), domain="")
    proto = model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    assert ort.run(ort.session(proto, options), x=floats(1)) == [5]


def test_a_kernels_errors_reach_the_caller(ort):
    def refuse(_):
        raise OrtError(K.NOT_IMPLEMENTED, "not today")

    with fails(K.NOT_IMPLEMENTED, 'Op "mine": code 9: not today'):
        ort.run(spy(ort, refuse), x=floats(1))
    with pytest.raises(OrtError, match="not today"):
        spy(ort, None, create=refuse)


@differs(
    "A kernel that asks beyond its operands, or leaves a required output out, gets an error.",
    run=False,
)
def test_a_kernels_mistakes_are_errors(ort):
    for mistake, code, words in (
        (lambda on: ort.KernelContext_GetInput(on, 1), K.INVALID_ARGUMENT, "less than 1"),
        (lambda on: ort.KernelContext_GetOutput(on, 1, [], 0), K.INVALID_ARGUMENT, "less than 1"),
        (lambda on: ort.KernelContext_GetOutput(on, 0, [-1], 1), K.INVALID_ARGUMENT, "negative"),
        (lambda on: ort.KernelContext_GetOutput(on, 0, [9], 1), K.FAIL, "has been made"),
    ):
        with fails(code, words):
            ort.run(spy(ort, mistake), x=floats(1))
    with fails(K.FAIL, "did not make output 0"):
        ort.run(ort.session(UNARY, with_operators(ort, Operator(ort, lambda _: None))), x=floats(1))


def test_an_alias_starts_with_its_inputs_content(ort):
    zero = c.c_int(0)

    def aliases(inputs, outputs):
        POINTER.from_address(inputs).value = POINTER.from_address(outputs).value = c.addressof(zero)
        return 1

    def bump(context):
        ort.array(ort.KernelContext_GetOutput(context, 0, [2], 1))[0] += 1

    operator = Operator(ort, bump)
    fill(operator.struct, GetAliasMap=aliases, ReleaseAliasMap=lambda *_: None)
    proto = model("g (float[2] x) => (float[2] y) { a = Neg(x)  b = test.Op(a)  y = Abs(b) }")
    assert ort.run(ort.session(proto, with_operators(ort, operator)), x=floats(5, 6)) == [4, 6]


def test_a_kernel_on_the_cpu_has_no_stream(ort):
    def look(context):
        assert ort.KernelContext_GetGPUComputeStream(context) is None
        with fails(K.INVALID_ARGUMENT):
            ort.KernelContext_GetResource(context, 1, 10000)

    assert ort.run(spy(ort, look), x=floats(1)) == [1]


# ---- Kernel info


def when_created(ort, look, proto=WITH_ATTRIBUTES, **more):
    """What look(info) gives."""
    results = []
    spy(
        ort,
        None,
        more.pop("options", None),
        proto,
        create=lambda on: results.append(look(on)),
        **more,
    )
    return results[0]


def test_attributes(ort):
    def numbers(function, info, name, dtype):
        count = c.c_size_t()
        function(info, name, None, count)
        array = np.zeros(count.value, dtype)
        with fails(K.INVALID_ARGUMENT, "room for 2"):
            function(info, name, array, c.c_size_t(1))
        function(info, name, array, count)
        return array.tolist()

    def look(info):
        for name in ("absent", "s"):
            with fails(K.FAIL, f'"{name}"'):
                ort.KernelInfoGetAttribute_float(info, name)
        texts, count = ort.KernelInfoGetAttributeArray_string(info, "ss", ort.allocator())
        return [
            ort.KernelInfoGetAttribute_float(info, "f"),
            ort.KernelInfoGetAttribute_int64(info, "i"),
            ort.sized_text(ort.KernelInfoGetAttribute_string, info, "s"),
            numbers(ort.KernelInfoGetAttributeArray_float, info, "fs", np.float32),
            numbers(ort.KernelInfoGetAttributeArray_int64, info, "ints", np.int64),
            [*map(ort.take_text, array_at(texts, POINTER, count))],
            ort.array(ort.KernelInfoGetAttribute_tensor(info, "t", ort.allocator())).tolist(),
        ]

    assert when_created(ort, look) == [1.5, 7, "text", [1, 2], [3, 4], ["a", "bc"], [5, 6]]


def test_the_node_and_its_constants_from_a_copy_of_the_info(ort):
    proto = model(
        "g (float[n, 2] x) => (int64[k] y) { [mine] y = test.Op(x, w) }", w=np.arange(999)
    )
    options = ort.options({"custom_op.Op.key": "value"})
    kinds = {"inputs": [FLOAT, INT64], "outputs": [INT64]}
    info = when_created(ort, ort.CopyKernelInfo, proto, options=options, **kinds)
    assert (ort.KernelInfo_GetInputCount(info), ort.KernelInfo_GetOutputCount(info)) == (2, 1)
    assert [ort.sized_text(ort.KernelInfo_GetInputName, info, i) for i in (0, 1)] == ["x", "w"]
    assert ort.sized_text(ort.KernelInfo_GetOutputName, info, 0) == "y"
    getters = (
        ort.KernelInfo_GetNodeName,
        ort.KernelInfo_GetOperatorDomain,
        ort.KernelInfo_GetOperatorType,
    )
    assert [ort.sized_text(get, info) for get in getters] == ["mine", "test", "Op"]
    assert ort.KernelInfo_GetOperatorSinceVersion(info) == 1
    assert ort.declared(ort.KernelInfo_GetInputTypeInfo(info, 0)) == (FLOAT, [-1, 2])
    assert ort.declared(ort.KernelInfo_GetOutputTypeInfo(info, 0))[0] == INT64
    assert ort.pairs(ort.KernelInfo_GetConfigEntries(info))["custom_op.Op.key"] == "value"
    assert ort.KernelInfoGetConstantInput_tensor(info, 0)[0] == 0
    is_constant, weight = ort.KernelInfoGetConstantInput_tensor(info, 1)
    assert (is_constant, ort.array(weight).tolist()) == (1, [*range(999)])
    with fails(K.INVALID_ARGUMENT, "less than 2"):
        ort.KernelInfo_GetInputTypeInfo(info, 2)
    ort.ReleaseKernelInfo(info)


# ---- Shape inference


def read_attribute(ort, attribute, kind):
    size = c.c_size_t()
    with fails(K.INVALID_ARGUMENT):
        ort.ReadOpAttr(attribute, kind, None, 0, size)
    buffer = c.create_string_buffer(size.value)
    assert ort.ReadOpAttr(attribute, kind, buffer, size.value) == size.value
    return buffer.raw


def test_an_operator_infers_shapes_from_inputs_and_attributes(ort):
    seen = {}

    def infer(context):
        assert ort.ShapeInferContext_GetInputCount(context) == 1
        seen["input"] = ort.described(ort.ShapeInferContext_GetInputTypeShape(context, 0))
        for name in ("i", "ints", "f", "s", "ss"):
            attribute = ort.ShapeInferContext_GetAttribute(context, name)
            seen[ort.OpAttr_GetName(attribute)] = read_attribute(
                ort, attribute, ort.OpAttr_GetType(attribute)
            )
        tensor = ort.OpAttr_GetTensorAttributeAsOrtValue(
            ort.ShapeInferContext_GetAttribute(context, "t")
        )
        seen["t"] = ort.array(tensor).tolist()
        with fails(K.INVALID_ARGUMENT, '"absent"'):
            ort.ShapeInferContext_GetAttribute(context, "absent")
        info = ort.CreateTensorTypeAndShapeInfo()
        ort.SetTensorElementType(info, FLOAT)
        ort.SetDimensions(info, [7], 1)
        ort.SetSymbolicDimensions(info, [""], 1)
        ort.ShapeInferContext_SetOutputTypeShape(context, 0, info)

    shape = when_created(
        ort, lambda on: ort.declared(ort.KernelInfo_GetOutputTypeInfo(on, 0)), infer=infer
    )
    assert shape == (FLOAT, [7])
    assert seen == {
        "input": (FLOAT, [-1]),
        "i": np.int64(7).tobytes(),
        "ints": np.int64([3, 4]).tobytes(),
        "f": np.float32(1.5).tobytes(),
        "s": b"text",
        "ss": b"a\0bc\0",
        "t": [5, 6],
    }


@differs("An output that lacks the size which its operator inferred is an error.")
def test_an_inferred_size_is_checked_in_each_run(ort):
    def infer(context):
        info = ort.GetTensorTypeAndShape(ort.tensor(floats(1, 2)))
        ort.ShapeInferContext_SetOutputTypeShape(context, 0, info)

    session = spy(ort, lambda _: None, infer=infer)
    assert ort.run(session, x=floats(1, 2)) == [1, 2]
    with fails(K.FAIL, "promises [2], found [3]"):
        ort.run(session, x=floats(1, 2, 3))


# ---- CreateOp and InvokeOp


def test_a_kernel_calls_standard_operators(ort):
    ops = {}

    def create(info):
        given = {"axis": 0, "largest": 1, "sorted": 1}
        attributes = [
            ort.CreateOpAttr(k, np.int64([v]), 1, K.OP_ATTR_INT) for k, v in given.items()
        ]
        ops["top"] = ort.CreateOp(
            info, "TopK", "", 11, ["T", "I"], [FLOAT, INT64], 2, attributes, 3, 2, 2
        )
        ort.ReleaseOpAttr(attributes[0])
        ops["add"] = ort.CreateOp(info, "Add", "", 14, ["T"], [FLOAT], 1, [], 0, 2, 1)
        with fails(K.FAIL, "Nothing"):
            ort.CreateOp(info, "Nothing", "", 14, ["T"], [FLOAT], 1, [], 0, 1, 1)

    def compute(context):
        x = ort.KernelContext_GetInput(context, 0)
        best, places = ort.tensor(floats(0, 0)), ort.tensor(np.int64([0, 0]))
        ort.InvokeOp(context, ops["top"], [x, ort.tensor(np.int64([2]))], 2, [best, places], 2)
        y = ort.KernelContext_GetOutput(context, 0, [2], 1)
        with fails(K.INVALID_ARGUMENT, "expected 2 inputs"):
            ort.InvokeOp(context, ops["add"], [best], 1, [y], 1)
        ort.InvokeOp(context, ops["add"], [best, best], 2, [y], 1)

    proto = model("g (float[n] x) => (float[2] y) { y = test.Op(x) }")
    session = ort.session(proto, with_operators(ort, Operator(ort, compute, create=create)))
    assert ort.run(session, x=floats(1, 5, 3)) == [10, 6]
    assert ort.run(session, x=floats(1, 5, 3, 9)) == [18, 10]
    for op in ops.values():
        ort.ReleaseOp(op)


@pytest.mark.parametrize(
    ("kind", "data", "count", "expected"),
    [
        (K.OP_ATTR_INTS, np.int64([1, 2]), 2, np.int64([1, 2]).tobytes()),
        (K.OP_ATTR_FLOAT, floats(3), 1, floats(3).tobytes()),
        (K.OP_ATTR_FLOATS, floats(3, 4), 2, floats(3, 4).tobytes()),
        (K.OP_ATTR_STRING, "text", 4, b"text"),
        (K.OP_ATTR_STRINGS, ["a", "b"], 2, b"a\0b\0"),
    ],
)
def test_an_attribute_holds_what_it_was_made_of(ort, kind, data, count, expected):
    attribute = ort.CreateOpAttr("name", data, count, kind)
    assert read_attribute(ort, attribute, kind) == expected
    with fails(K.INVALID_ARGUMENT, "expected an integer"):
        ort.ReadOpAttr(attribute, K.OP_ATTR_INT, np.int64([0]), 8)


# ---- Libraries


def test_a_library_registers_its_operators_in_each_way(ort):
    c.CDLL(str(LIBRARY), c.RTLD_GLOBAL)
    for register in (
        lambda options: ort.RegisterCustomOpsLibrary(options, LIBRARY),
        lambda options: ort.RegisterCustomOpsLibrary_V2(options, LIBRARY),
        lambda options: ort.RegisterCustomOpsUsingFunction(options, "RegisterCustomOps"),
    ):
        options = ort.options()
        register(options)
        session = ort.session(TWICE, options)
        assert ort.run(session, x=floats(1, 2)) == [2, 4]
        with pytest.raises(OrtError, match="a negative number"):
            ort.run(session, x=floats(-1))


@differs("An exception from a custom kernel is ORT_FAIL, and not ORT_RUNTIME_EXCEPTION.")
def test_an_exception_names_its_node(ort):
    options = ort.options()
    ort.RegisterCustomOpsLibrary_V2(options, LIBRARY)
    with fails(K.FAIL, 'Twice "y": a negative number'):
        ort.run(ort.session(TWICE, options), x=floats(-1))


def test_a_file_that_is_no_such_library_is_an_error(ort, tmp_path):
    with fails(K.FAIL, "absent.so"):
        ort.RegisterCustomOpsLibrary_V2(ort.options(), tmp_path / "absent.so")
    with fails(K.FAIL, "does not export RegisterCustomOps"):
        ort.RegisterCustomOpsLibrary_V2(ort.options(), "libm.so.6")
    with fails(K.FAIL, '"Absent"'):
        ort.RegisterCustomOpsUsingFunction(ort.options(), "Absent")


@differs("EnableOrtCustomOps loads libortextensions.so from the library path.")
def test_the_extensions_are_found_by_name(ort):
    c.CDLL(str(LIBRARY))
    options = ort.options()
    ort.EnableOrtCustomOps(options)
    assert ort.run(ort.session(TWICE, options), x=floats(1)) == [2]


@differs(
    "A library that is cut short, or is a provider of ONNX Runtime's, is named as such.", run=False
)
def test_a_library_is_checked_before_it_is_loaded(ort, tmp_path):
    (tmp_path / "cut.so").write_bytes(LIBRARY.read_bytes()[:5000])
    with fails(K.FAIL, "cut short"):
        ort.RegisterCustomOpsLibrary_V2(ort.options(), tmp_path / "cut.so")
    (tmp_path / "libonnxruntime_providers_cuda.so").touch()
    with fails(K.EP_FAIL, "provider of ONNX Runtime's"):
        ort.RegisterExecutionProviderLibrary(
            ort.env, "x", tmp_path / "libonnxruntime_providers_cuda.so"
        )
