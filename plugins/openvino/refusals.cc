#include "openvino/refusals.h"

#include <tenon/plugin/attributes.h>

#include <algorithm>
#include <unordered_map>

#include "openvino/integers.h"
#include "openvino/words.h"

namespace tenon::openvino {
namespace {

using Readers = std::unordered_multimap<ValueId, const TenonNode*>;

// What the rules ask of a node. The host has checked its attributes' kinds.
class Node {
 public:
  Node(const TenonNode& node, const Readers& readers)
      : node_(node), attributes_(node), readers_(readers) {}

  int32_t version() const { return node_.version; }
  int64_t Int(std::string_view name, int64_t fallback = 0) const {
    return *attributes_.Int(name, fallback);
  }
  std::vector<int64_t> Ints(std::string_view name) const { return *attributes_.Ints(name); }
  std::string Text(std::string_view name, std::string_view fallback = "") const {
    return *attributes_.String(name, fallback);
  }

  const TenonValueInfo* input(size_t i) const {
    return i < node_.input_count ? node_.inputs[i] : nullptr;
  }
  bool Has(size_t i) const { return input(i) != nullptr; }
  bool Varies(size_t i) const { return Has(i) && !plugin::IsConstant(*input(i)); }
  ElementType input_type() const { return plugin::ElementTypeOf(*input(0)); }
  ElementType output_type() const { return plugin::ElementTypeOf(*node_.outputs[0]); }
  // Sizes and symbols. Empty if the rank is unknown.
  Dims input_shape(size_t i) const { return plugin::StaticShapeOf(*input(i)).value_or(Dims()); }
  Dims output_shape() const { return plugin::StaticShapeOf(*node_.outputs[0]).value_or(Dims()); }

  // Whether one of `operators` reads its first output.
  bool Feeds(std::string_view operators) const { return IsReadBy(node_.outputs[0], operators); }
  bool IsReadBy(const TenonValueInfo* value, std::string_view operators) const {
    const auto [begin, end] = readers_.equal_range(plugin::IdOf(value));
    return std::any_of(
        begin, end, [&](const auto& reader) { return IsOneOf(reader.second->op_type, operators); });
  }

 private:
  const TenonNode& node_;
  plugin::Attributes attributes_;
  const Readers& readers_;
};

bool IsHalf(ElementType type) {
  return type == ElementType::kFloat16 || type == ElementType::kBfloat16;
}

bool IsFloat8(ElementType type) { return NameOf(type).starts_with("float8"); }

// With ceil_mode: whether the last window of some input could start beyond that input's end.
bool MayStartInPadding(const Node& node) {
  const std::vector<int64_t> kernel = node.Ints("kernel_shape");
  const auto at = [&](std::string_view name, size_t i, int64_t fallback) {
    const std::vector<int64_t> list = node.Ints(name);
    return i < list.size() ? list[i] : fallback;
  };
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t pad = at("pads", kernel.size() + axis, 0);
    if (pad < 0 || kernel[axis] < 0 || at("strides", axis, 1) > kernel[axis] - pad) return true;
  }
  return false;
}

// Whether floats have their rank from a constant of one element alone. Integers are not fused.
bool TakesRankFromScalar(const Node& node) {
  if (NameOf(node.output_type()).find("float") == std::string_view::npos) return false;
  for (size_t i = 0; node.Has(i); ++i) {
    const Dims shape = node.input_shape(i);
    const bool is_scalar = !node.Varies(i) && ElementCount(shape) == 1;
    if (!is_scalar && shape.size() == node.output_shape().size()) return false;
  }
  return !node.output_shape().empty();
}

bool IsFixed(Dims shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

bool ResizesBatchOrChannels(const Node& node) {
  const Dims from = node.input_shape(0);
  const Dims to = node.output_shape();
  if (from.size() < 4 || to.size() != from.size()) return false;
  const auto differs = [&](size_t axis) {
    return from[axis] >= 0 && to[axis] >= 0 && from[axis] != to[axis];
  };
  return differs(0) || differs(1);
}

bool HasFreeAxis(const Node& node, int64_t fallback) {
  const Dims shape = node.input_shape(0);
  const int64_t axis = node.Int("axis", fallback);
  return axis >= -std::ssize(shape) && axis < std::ssize(shape) &&
         shape[axis < 0 ? axis + std::ssize(shape) : axis] < 0;
}

struct Rule {
  std::string_view operators;
  bool (*applies)(const Node&);
  const char* fault;  // Follows "OpenVINO ".
};

constexpr Rule kRules[] = {
    {"Add Div Max Min Mul Sub Where", TakesRankFromScalar,
     "may lose the axes that a constant of one element adds"},
    {"Attention", [](const Node& n) { return n.Int("is_causal") != 0 && n.Has(4); },
     "misplaces the causal mask when there is a past"},
    {"AveragePool",
     [](const Node& n) { return n.Int("ceil_mode") != 0 && n.Int("count_include_pad") != 0; },
     "counts the overhang of ceil_mode as padding"},
    {"AveragePool LpPool MaxPool",
     [](const Node& n) { return n.Int("ceil_mode") != 0 && MayStartInPadding(n); },
     "keeps a window that ceil_mode starts in the padding"},
    {"Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     [](const Node&) { return true; }, "may repeat the same draws in every run"},
    {"Cast CastLike",
     [](const Node& n) { return IsFloat8(n.output_type()) && n.Int("saturate", 1) != 0; },
     "does not saturate a cast to float8"},
    {"Cast CastLike",
     [](const Node& n) {
       return n.output_type() == ElementType::kFloat8E8M0 ||
              n.output_type() == ElementType::kFloat4E2M1;
     },
     "rounds otherwise to this type"},
    {"Cast CastLike",
     [](const Node& n) {
       return n.output_type() == ElementType::kBfloat16 && n.input_type() != n.output_type();
     },
     "rounds otherwise to bfloat16 on some processors"},
    {"Cast CastLike",
     [](const Node& n) {
       return IsHalf(n.output_type()) && n.input_type() != n.output_type() && n.Feeds("Cast");
     },
     "skips the rounding of a cast to 16 bits that is cast again"},
    {"DFT",
     [](const Node& n) { return n.version() >= 20 && (n.Has(2) || n.input_shape(0).size() != 3); },
     "takes axis 1 whatever the input says"},
    {"DFT", [](const Node& n) { return n.Int("onesided") != 0; }, "gets a one-sided DFT wrong"},
    {"DynamicQuantizeLinear", [](const Node&) { return true; }, "rounds ties otherwise"},
    {"GRU LSTM RNN", [](const Node& n) { return n.IsReadBy(n.input(0), "Transpose"); },
     "spoils a Transpose that shares this node's input"},
    {"LSTM", [](const Node& n) { return n.Has(7); }, "ignores peepholes"},
    {"MaxUnpool", [](const Node& n) { return n.Has(2); }, "reads the indices by output_shape"},
    {"QuantizeLinear",
     [](const Node& n) {
       // Models that were quantised ahead of time are taken: they tolerate a step at a tie.
       return BitsOf(n.output_type()) == 16 || IsHalf(n.input_type()) ||
              (IsOneOf(NameOf(n.output_type()), "int8 uint8") && (n.Varies(1) || n.Varies(2)));
     },
     "rounds ties otherwise"},
    {"DequantizeLinear QuantizeLinear",
     [](const Node& n) { return ElementCount(n.input_shape(1)) != 1 && HasFreeAxis(n, 1); },
     "misplaces the scales of an axis whose size varies"},
    {"ReduceMax ReduceMin",
     [](const Node& n) { return std::ranges::count(n.input_shape(0), 0) > 0; },
     "gives a finite number for an empty tensor"},
    {"ReduceMean", [](const Node& n) { return n.Int("keepdims", 1) == 0 && n.Feeds("Add Sub"); },
     "may take this mean without keepdims for a normalisation"},
    {"Resize", [](const Node& n) { return n.Int("antialias") != 0; }, "ignores antialias"},
    {"Resize", [](const Node& n) { return n.Int("exclude_outside") != 0; },
     "ignores exclude_outside"},
    {"Resize",
     [](const Node& n) { return n.Text("keep_aspect_ratio_policy", "stretch") != "stretch"; },
     "ignores keep_aspect_ratio_policy"},
    {"Resize",
     [](const Node& n) {
       return n.Text("coordinate_transformation_mode") == "align_corners" && !n.Has(3);
     },
     "aligns the corners by the rounded size, not by the scales"},
    {"Resize",
     [](const Node& n) {
       return n.Text("mode", "nearest") == "nearest" &&
              n.Text("nearest_mode") == "round_prefer_ceil";
     },
     "misses the ties of round_prefer_ceil"},
    {"Resize",
     [](const Node& n) {
       return n.Text("mode", "nearest") != "nearest" && ResizesBatchOrChannels(n);
     },
     "interpolates only along the spatial axes"},
    {"Resize", [](const Node& n) { return n.Varies(2) && !IsFixed(n.input_shape(0)); },
     "miscounts the output when both the scales and the sizes vary"},
    {"RoiAlign", [](const Node& n) { return n.Text("mode") == "max"; },
     "takes the maximum after it interpolates"},
    {"Slice",
     [](const Node& n) { return (n.Varies(3) || n.Varies(4)) && !(n.Varies(1) && n.Varies(2)); },
     "crashes on constant bounds with axes or steps that vary"},
    {"Split", [](const Node& n) { return n.Int("num_outputs") != 0 && HasFreeAxis(n, 0); },
     "splits an axis whose size varies only into equal parts"},
    {"Unique", [](const Node& n) { return !IsFixed(n.input_shape(0)); },
     "repeats its last result for an empty tensor"},
    {"Tile", [](const Node& n) { return n.Varies(1); },
     "may leave the output unwritten when the repeats are no constant"},
};

std::string FaultOfType(const TenonNode& node, const TenonValueInfo& value) {
  if (value.type->kind != TENON_KIND_TENSOR) {
    return Format("OpenVINO exchanges only tensors, and \"{}\" is none", value.name);
  }
  switch (const ElementType type = plugin::ElementTypeOf(value)) {
    case ElementType::kFloat64:
      return "OpenVINO computes float64 in float32";
    case ElementType::kUint32:
    case ElementType::kUint64:
      // A comparison gives none of these types, so the step's check of its inputs covers it.
      if (IsComparison(node) && !plugin::IsConstant(value)) return {};
      return Format("OpenVINO computes {} in int32", type);
    case ElementType::kString:
      return "strings are not handed to OpenVINO";
    default:
      return {};
  }
}

std::string FaultOf(const TenonNode& node, const Readers& readers) {
  for (const plugin::ValueList values : {plugin::Inputs(node), plugin::Outputs(node)}) {
    for (const TenonValueInfo* value : values) {
      if (value == nullptr) continue;
      if (std::string fault = FaultOfType(node, *value); !fault.empty()) return fault;
    }
  }
  if (*node.domain != '\0') return {};
  const Node facts(node, readers);
  for (const Rule& rule : kRules) {
    if (IsOneOf(node.op_type, rule.operators) && rule.applies(facts)) {
      return Format("OpenVINO {}", rule.fault);
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> FindKnownFaults(const TenonGraph& graph) {
  Readers readers;
  for (const TenonNode* node : plugin::Nodes(graph)) {
    for (const TenonValueInfo* input : plugin::Inputs(*node)) {
      if (input != nullptr) readers.emplace(input->id, node);
    }
  }
  std::vector<std::string> faults;
  for (const TenonNode* node : plugin::Nodes(graph)) faults.push_back(FaultOf(*node, readers));
  return faults;
}

}  // namespace tenon::openvino
