#include "graph/output_types.h"

#include <onnx/onnx_pb.h>

namespace tenon::core {
namespace {

// An output whose element type the schema's constraints leave open. The first source that a node
// has decides: the attribute, the input, then the fallback.
struct ElementTypeRule {
  std::string_view op_type;
  std::string_view attribute;
  std::optional<size_t> input;
  ElementType fallback = ElementType::kUndefined;
};

constexpr ElementTypeRule kElementTypeRules[] = {
    {"Bernoulli", "dtype", 0},
    {"BitCast", "to"},
    {"BlackmanWindow", "output_datatype", {}, ElementType::kFloat32},
    {"Cast", "to"},
    {"ConstantOfShape", "value", {}, ElementType::kFloat32},
    {"DequantizeLinear", "output_dtype", 1},
    {"EyeLike", "dtype", 0},
    {"HammingWindow", "output_datatype", {}, ElementType::kFloat32},
    {"HannWindow", "output_datatype", {}, ElementType::kFloat32},
    {"LayerNormalization", "stash_type", {}, ElementType::kFloat32},
    {"LinearAttention", "", 0},
    {"MelWeightMatrix", "output_datatype", {}, ElementType::kFloat32},
    {"Multinomial", "dtype", {}, ElementType::kInt32},
    {"QuantizeLinear", "output_dtype", 2, ElementType::kUint8},
    {"RandomNormal", "dtype", {}, ElementType::kFloat32},
    {"RandomNormalLike", "dtype", 0},
    {"RandomUniform", "dtype", {}, ElementType::kFloat32},
    {"RandomUniformLike", "dtype", 0},
    {"SequenceEmpty", "dtype", {}, ElementType::kFloat32},
};

// Undefined where the attribute is 0, which some operators take to mean "not given".
Result<ElementType> ElementTypeIn(const Attribute& attribute) {
  if (attribute.kind == AttributeKind::kTensor) return attribute.tensors[0].type();
  if (attribute.kind == AttributeKind::kString) {  // Cast, in opset 1.
    onnx::TensorProto::DataType type{};
    if (onnx::TensorProto::DataType_Parse(attribute.strings[0], &type)) {
      return static_cast<ElementType>(type);
    }
    return InvalidModel("expected an element type, found {}", Quoted(attribute.strings[0]));
  }
  const int64_t number = attribute.ints[0];
  const auto type = static_cast<ElementType>(number);
  if (static_cast<int64_t>(type) == number && BitsOf(type) > 0) return type;
  if (number == 0 && attribute.name != "to") return ElementType::kUndefined;
  return InvalidModel("expected an element type, found {}", number);
}

Result<ElementType> ElementTypeByRule(const Graph& graph, const Node& node) {
  for (const ElementTypeRule& rule : kElementTypeRules) {
    if (rule.op_type != node.op_type) continue;
    if (const Attribute* attribute = node.FindAttribute(rule.attribute)) {
      TENON_TRY(const ElementType type,
                ElementTypeIn(*attribute).In("attribute \"{}\"", rule.attribute));
      if (type != ElementType::kUndefined) return type;
    }
    if (rule.input && *rule.input < node.inputs.size() && node.inputs[*rule.input] != kNoValue) {
      return graph.values[node.inputs[*rule.input]].type.element_type;
    }
    return rule.fallback;
  }
  return ElementType::kUndefined;
}

Type TensorOf(ElementType element_type) { return {.element_type = element_type}; }

// Undefined if `item` is.
Type Containing(ValueKind kind, Type item) {
  if (!item.is_defined()) return {};
  return {.kind = kind, .item = {std::move(item)}};
}

Type ItemOf(const Type& container) { return container.item.empty() ? Type{} : container.item[0]; }

bool HasStrings(const Node& node, std::string_view name) {
  const Attribute* attribute = node.FindAttribute(name);
  return attribute != nullptr && !attribute->strings.empty();
}

Result<ElementType> EncodedLabelType(const Node& node) {
  if (const Attribute* values = node.FindAttribute("values_tensor")) {
    return values->tensors[0].type();
  }
  if (node.FindAttribute("values_strings") != nullptr) return ElementType::kString;
  if (node.FindAttribute("values_int64s") != nullptr) return ElementType::kInt64;
  if (node.FindAttribute("values_floats") != nullptr) return ElementType::kFloat32;
  return InvalidModel("expected one of the attributes values_*, found none");
}

Result<ElementType> CastMapType(const Node& node) {
  const Attribute* attribute = node.FindAttribute("cast_to");
  const std::string to = attribute != nullptr ? attribute->strings[0] : "TO_FLOAT";
  if (to == "TO_FLOAT") return ElementType::kFloat32;
  if (to == "TO_STRING") return ElementType::kString;
  if (to == "TO_INT64") return ElementType::kInt64;
  return InvalidModel("attribute \"cast_to\": expected TO_FLOAT, TO_STRING or TO_INT64, found {}",
                      Quoted(to));
}

Result<Type> MachineLearningType(const Node& node, const Type& input) {
  const std::string& op = node.op_type;
  if (op == "DictVectorizer") return ItemOf(input);
  if (op == "CastMap" || (op == "LabelEncoder" && node.version > 1)) {
    TENON_TRY(const ElementType type, op == "CastMap" ? CastMapType(node) : EncodedLabelType(node));
    return TensorOf(type);
  }
  if (op == "CategoryMapper" || op == "LabelEncoder") {
    const bool from_text = input.element_type == ElementType::kString;
    return TensorOf(from_text ? ElementType::kInt64 : ElementType::kString);
  }
  const ElementType label =
      HasStrings(node, "classlabels_strings") ? ElementType::kString : ElementType::kInt64;
  if (op != "ZipMap") return TensorOf(label);
  return Containing(
      ValueKind::kSequence,
      {.kind = ValueKind::kMap, .element_type = label, .item = {TensorOf(ElementType::kFloat32)}});
}

Result<Type> OptionalType(const Node& node, const Type& input) {
  if (!node.Reads().empty()) return Containing(ValueKind::kOptional, input);
  const Attribute* declared = node.FindAttribute("type");
  if (declared == nullptr || !WithoutShape(declared->types[0]).is_defined()) {
    return InvalidModel("expected an input or a known attribute \"type\", found neither");
  }
  return Containing(ValueKind::kOptional, WithoutShape(declared->types[0]));
}

// An optimiser's inputs are a rate, a count, then groups of one length: the tensors, their
// gradients and their states. Its outputs are the same groups without the gradients.
Result<size_t> OptimizerInputFor(const Node& node, size_t output) {
  const size_t groups = node.op_type == "Adam" ? 4 : 3;
  const size_t tensors = (node.inputs.size() - 2) / groups;
  if (node.inputs.size() != 2 + groups * tensors || node.outputs.size() != (groups - 1) * tensors) {
    return InvalidModel("expected 2 + {}n inputs and {}n outputs, found {} and {}", groups,
                        groups - 1, node.inputs.size(), node.outputs.size());
  }
  return 2 + output + (output < tensors ? 0 : tensors);
}

Type InputType(const Graph& graph, const Node& node, size_t input) {
  if (input >= node.inputs.size() || node.inputs[input] == kNoValue) return {};
  return WithoutShape(graph.values[node.inputs[input]].type);
}

}  // namespace

Result<Type> OpenOutputType(const Graph& graph, const Node& node, size_t output) {
  const std::string& op = node.op_type;
  const Type first = InputType(graph, node, 0);
  if (node.domain == "ai.onnx.ml") return MachineLearningType(node, first);
  if (op == "Adagrad" || op == "Adam" || op == "Momentum") {
    TENON_TRY(const size_t input, OptimizerInputFor(node, output));
    return InputType(graph, node, input);
  }
  if (op == "Optional") return OptionalType(node, first);
  if (op == "OptionalGetElement") return first.kind == ValueKind::kOptional ? ItemOf(first) : first;
  if (op == "SequenceAt" || op == "ConcatFromSequence") return ItemOf(first);
  if (op == "SequenceConstruct" || op == "SplitToSequence") {
    return Containing(ValueKind::kSequence, first);
  }
  TENON_TRY(const ElementType type, ElementTypeByRule(graph, node));
  return op == "SequenceEmpty" ? Containing(ValueKind::kSequence, TensorOf(type)) : TensorOf(type);
}

Status CheckRelatedInputs(const Graph& graph, const Node& node) {
  if (node.op_type != "SequenceInsert") return {};
  const Type member = ItemOf(InputType(graph, node, 0));
  const Type tensor = InputType(graph, node, 1);
  if (!member.is_defined() || !tensor.is_defined() || SameType(member, tensor)) return {};
  return InvalidModel("input \"tensor\": expected {} like the sequence's members, found {}",
                      Describe(member), Describe(tensor));
}

}  // namespace tenon::core
