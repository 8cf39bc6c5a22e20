#include "graph/export.h"
#include "graph/shape_values.h"
#include "support.h"

namespace tenon::core {
namespace {

Status ResolveText(const std::string& text, const ResolveOptions& options = {}, int opset = 21) {
  Graph graph = Must(Load(Parse(text, opset))).graph;
  return Resolve(graph, options);
}

// Defines test.Copy since opset 2. It claims one symbol of its input, and one that it made up.
class Catalog : public OperatorCatalog {
  std::optional<int32_t> Find(const std::string& domain, const std::string& op_type,
                              int64_t opset) override {
    return domain == "test" && op_type == "Copy" && opset >= 2 ? std::optional(2) : std::nullopt;
  }
  Result<std::vector<Type>> Infer(const Graph& graph, const Node& node) override {
    Type type = graph.values[node.inputs[0]].type;
    type.dims->push_back(-1000);
    return std::vector{type};
  }
};

// Gives zeros of the static shape, or of 100000 elements if there is none, and notes the operator.
Folder ZeroFolder(std::string& folded) {
  return [&folded](const Graph& single) -> Result<std::vector<Value>> {
    if (Operators(single) == "Sin") return NotImplemented("no kernel");
    AppendItem(folded, Operators(single), " ");
    const Type& type = single.values[single.outputs[0]].type;
    const Value zeros = Must(
        Value::Allocate(type.element_type, type.has_fixed_shape() ? *type.dims : Shape{100000}));
    std::fill_n(zeros.data<char>(), zeros.byte_size(), 0);
    return std::vector{zeros};
  };
}

TEST(Resolve, ChecksNodesAgainstTheirSchemas) {
  for (const auto& [node, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"y = Add(x)", "Add \"y\": expected 2 inputs, found 1"},
           {"y, z = Relu(x)", "expected 1 output, found 2"},
           {"y = Gemm(x, , x)", "input \"B\": is required"},
           {"y = Add(x, n)", "input \"B\": expected float32 like input \"A\", found int64"},
           {"y = Not(x)", "input \"X\": expected bool, found float32"},
           {"y = Elu<beta = 1.0>(x)", "unknown attribute \"beta\""},
           {"y = Elu<alpha = 1>(x)", "attribute \"alpha\": expected FLOAT, found INT"},
           {"y = Concat(x)", "attribute \"axis\" is required"},
           {"y = Cast<to = 99>(x)", "attribute \"to\": expected an element type, found 99"},
           {"y = Shape(x)", "the model declares float32, but the node gives int64"}}) {
    const std::string text = Format("(float[2] x, int64[2] n) => (float[2] y) { {} }", node);
    EXPECT_TRUE(FailsWith(ResolveText(text), ErrorCode::kInvalidModel, message));
  }
}

TEST(Resolve, SetsVersionsAndRefusesNewerOpsets) {
  const std::string text = "(float[2] x) => (y) { y = Relu(x) }";
  EXPECT_EQ(Resolved(text, {}, 12).nodes[0].version, 6);
  EXPECT_TRUE(FailsWith(ResolveText(text, {}, 99), ErrorCode::kNotImplemented, "found opset 99"));
}

TEST(Resolve, ListsEveryUnknownOperatorAtOnce) {
  const Status status = ResolveText(
      "(float[2] x) => (y) { a = test.Foo(x) b = Relu(a) c = test.Foo(b) y = Gelu(c) }", {}, 13);
  EXPECT_TRUE(FailsWith(status, ErrorCode::kNotImplemented,
                        "Gelu (not in opset 13; node \"y\"), test.Foo (node \"a\" and 1 more)"));
}

TEST(Resolve, AsksTheCatalogAndNeverMergesItsOperators) {
  Catalog catalog;
  const Graph graph = Resolved("(float[N] x) => (a, b) { a = test.Copy(x) b = test.Copy(x) }",
                               {.catalog = &catalog, .simplify = true});
  ASSERT_EQ(Operators(graph), "Copy Copy");
  EXPECT_EQ(graph.nodes[0].version, 2);
  const Shape a = *Named(graph, "a").type.dims;
  EXPECT_EQ(a[0], Named(graph, "x").type.dims->at(0));
  EXPECT_NE(a[1], Named(graph, "b").type.dims->at(1));
}

TEST(Resolve, FallsBackOnDeclaredTypesButNeverOnDeclaredShapes) {
  onnx::ModelProto model = Parse(R"((bool c, float[N] x) => (float[7] g, float[7] y, float[7] z) {
    y = If(c) <then_branch = a () => (float[7] x) {}, else_branch = b () => (float[7] x) {}>
    z = Relu(x)
    g = ai.onnx.preview.training.Gradient<xs = ["x"], y = "z">(x) })");
  onnx::OperatorSetIdProto& training = *model.add_opset_import();
  training.set_domain("ai.onnx.preview.training");
  training.set_version(1);
  Graph graph = Must(Load(model)).graph;
  Must(Resolve(graph));
  EXPECT_EQ(Describe(Named(graph, "g").type), "float32");
  EXPECT_EQ(Describe(Named(graph, "y").type), "float32[?]");
  EXPECT_EQ(Named(graph, "z").type.dims, Named(graph, "x").type.dims);
}

TEST(Resolve, InputDimensionsAreSeparateUnlessFixed) {
  const std::string text = "(float[N, N] x) => (x) {}";
  const Shape free = *Named(Resolved(text), "x").type.dims;
  EXPECT_NE(free[0], free[1]);
  EXPECT_EQ(Named(Resolved(text, {.fixed_dims = {{"N", 3}}}), "x").type.dims, (Shape{3, 3}));
}

TEST(Simplify, RemovesWhatDoesNothingAndKeepsNearMisses) {
  for (const auto& [body, left] : std::initializer_list<std::pair<const char*, const char*>>{
           {"a = Identity(x) dead = Exp(x) y = Cast<to = 1>(a)", ""},
           {"a = Cast<to = 10>(x) y = Cast<to = 1>(a)", "Cast Cast"},
           {"y, mask = Dropout(x, , no)", ""},
           {"y = Dropout(x, , yes)", "Dropout"},
           {"a, y = Dropout(x)", "Dropout"},
           {"a = Mul(x, one) b = Mul(x, also_one) y = Add(a, b)", "Mul Add"},
           {"a = Mul(x, zero) b = Mul(x, minus_zero) y = Add(a, b)", "Mul Mul Add"},
           {"a = Elu<alpha = 1.0>(x) b = Elu<alpha = 2.0>(x) y = Add(a, b)", "Elu Elu Add"},
           {"a = Bernoulli(x) b = Bernoulli(x) y = Add(a, b)", "Bernoulli Bernoulli Add"},
           {"a = Shape(x) r = Relu(x) b = Shape(r) y = Pow(a, b)", "Shape Pow"},
           {"s = Shape(x) y = Gather(s, last)", ""}}) {
    const std::string text = Format(
        "(float[N, 3] x) => (y) <bool no = {0}, bool yes = {1}, float one = {1}, float also_one = "
        "{1}, float zero = {0}, float minus_zero = {-0.0}, int64 last = {-1}> { {} }",
        body);
    EXPECT_EQ(Operators(Resolved(text, {.simplify = true})), left) << body;
  }
}

TEST(Simplify, FoldsOnlyWhatIsSafeAndSmall) {
  std::string folded;
  const Graph graph = Resolved(R"((float[1] given = {1}) => (b, c, d, e, f, g, h)
      <float one = {1}, float three = {3}, int8 q = {1}, int64[2] large = {1000, 1000}> {
    a = Exp(three)
    b = Neg(a)
    c = Sin(one)
    d = Neg(given)
    e = RandomUniformLike(one)
    f = DequantizeLinear(q, one)
    g = Expand(one, large)
    h = Range(one, one, one) })",
                               {.simplify = true, .fold = ZeroFolder(folded)});
  EXPECT_EQ(folded, "Exp Neg Range");
  EXPECT_EQ(Operators(graph), "Sin Neg RandomUniformLike DequantizeLinear Expand Range");
  EXPECT_NE(graph.values[graph.outputs[0]].constant, nullptr);
  EXPECT_EQ(Named(graph, "three").constant, nullptr);
}

TEST(Simplify, FoldsALargeResultOnceForAllItsReaders) {
  std::string folded;
  const Graph graph = Resolved(R"((float[1] x) => (c, d, e) <float one = {1}, int64[1] n = {999}> {
    a = Expand(one, n)
    b = Expand(one, n)
    c = Add(a, x)
    d = Mul(b, x)
    f = Exp(a)
    g = Neg(f)
    h = Exp(b)
    i = Add(g, h)
    e = Sub(i, x) })",
                               {.simplify = true, .fold = ZeroFolder(folded)});
  // The first Exp's result went with its last reader, so the second is folded again.
  EXPECT_EQ(folded, "Expand Exp Neg Exp Add");
  ASSERT_EQ(Operators(graph), "Add Mul Sub");
  EXPECT_EQ(graph.nodes[0].inputs[0], graph.nodes[1].inputs[0]);
  for (const Node& node : graph.nodes) EXPECT_NE(graph.values[node.inputs[0]].constant, nullptr);
}

TEST(ShapeValues, OneNodeReplacesAChainAndOutlivesTheGraph) {
  Graph graph = Resolved(R"((float[B, S] x, float[B, 1] m) => (y) <int64[2] k = {2, 1}> {
    sum = Add(x, m)
    s = Shape(sum)
    target = Mul(s, k)
    y = ConstantOfShape(target) })",
                         {.simplify = true});
  ExtractShapeValues(graph);
  ASSERT_EQ(Operators(graph), "ShapeValue ConstantOfShape");
  EXPECT_EQ(graph.nodes[0].inputs, (std::vector{graph.inputs[0].value, graph.inputs[1].value}));
  const ShapeFormula formula = *graph.nodes[0].formula;
  graph = {};
  const auto evaluate = [&](const Shape& x, const Shape& m) {
    return formula.Evaluate(std::vector<Dims>{x, m});
  };
  EXPECT_EQ(Elements<int64_t>(Must(evaluate({1, 7}, {3, 1}))), (Shape{6, 7}));
  EXPECT_TRUE(FailsWith(evaluate({2, 7}, {3, 1}).status(), ErrorCode::kInvalidArgument,
                        "2 and 3 do not broadcast"));
}

TEST(Export, WritesAModelThatLoadsAgain) {
  onnx::ModelProto proto = Parse(R"((float[N, 300] x) => (y) <float[1] small = {2}> {
    a = Relu(x)
    b = Mul(a, small)
    c = Elu<alpha = 0.5>(b)
    y = Add(c, large) })");
  onnx::TensorProto& large = *proto.mutable_graph()->add_initializer();
  large.set_name("large");
  large.set_data_type(onnx::TensorProto::FLOAT);
  large.add_dims(300);
  large.set_raw_data(std::string(1200, '\0'));
  const std::string bytes = proto.SerializeAsString();
  Graph graph = Must(LoadBytes(bytes)).graph;
  Must(Resolve(graph));
  const std::vector<const Node*> nodes{&graph.nodes[1], &graph.nodes[2], &graph.nodes[3]};
  onnx::ModelProto exported;
  const ExportedModel model =
      Must(ExportOnnx(graph, {nodes, graph.nodes[0].outputs, graph.outputs}));
  ASSERT_TRUE(exported.ParseFromString(model.bytes));

  onnx::TensorProto& reference = *exported.mutable_graph()->mutable_initializer(1);
  EXPECT_EQ(reference.external_data(1).value(),
            std::to_string(reinterpret_cast<uintptr_t>(model.weights.at(0).data())));
  EXPECT_FALSE(reference.has_raw_data());
  reference = large;
  Model again = Must(Load(exported));
  Must(Resolve(again.graph));
  EXPECT_EQ(Operators(again.graph), "Mul Elu Add");
  EXPECT_EQ(again.graph.nodes[1].FindAttribute("alpha")->floats, std::vector{0.5f});
  EXPECT_EQ(Elements<float>(Must(Named(again.graph, "small").constant->Load())), std::vector{2.f});
  EXPECT_EQ(again.info.inputs.at(0).name, "a");
  EXPECT_NE(again.info.inputs[0].type.shape->at(0).name, "");
  EXPECT_EQ(Describe(again.info.inputs[0].type), Describe(again.info.outputs.at(0).type));
}

}  // namespace
}  // namespace tenon::core
