#include "openvino/integers.h"

#include <tenon/plugin/tensor.h>

#include <algorithm>

#include "openvino/words.h"

namespace tenon::openvino {
namespace {

// Up to here, float32 holds every integer.
constexpr int64_t kSmallLimit = int64_t{1} << 24;

// Their outputs' elements are some of their inputs'.
constexpr std::string_view kMovers =
    "CenterCropPad Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND "
    "Identity Max Min Pad Reshape ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose "
    "Unsqueeze Where";
constexpr std::string_view kInFloat32 =
    "Div Einsum Gemm MatMul Mod Pow PRelu ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
    "ReduceMean "
    "ReduceProd ReduceSum ReduceSumSquare Relu";
constexpr std::string_view kSaturating = "Add BitShift Mul Sub";

bool Holds(const TenonValueInfo* value, ElementType type) {
  return value != nullptr && plugin::ElementTypeOf(*value) == type;
}

// Whether an input gives indices, sizes or axes, or only its own shape or type.
bool Selects(const TenonNode& node, size_t input) {
  const std::string_view op = node.op_type;
  if (IsOneOf(op,
              "AffineGrid Attention Col2Im ConstantOfShape DFT EyeLike MaxUnpool "
              "NonMaxSuppression Resize RoiAlign RotaryEmbedding Shape Size STFT "
              "BlackmanWindow HammingWindow HannWindow")) {
    return true;
  }
  if (op == "Pad") return input == 1 || input == 3;
  if (op == "TensorScatter") return input == 2;
  if (op == "OneHot") return input < 2;
  if (IsOneOf(op, "Concat Max Min Where")) return false;
  if (op.starts_with("Scatter") || op.starts_with("Reduce") ||
      IsOneOf(op, "CastLike CumSum NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss TopK Trilu")) {
    return input == 1;
  }
  return input > 0 && IsOneOf(op, kMovers);
}

bool GivesPositions(const TenonNode& node, size_t output) {
  return IsOneOf(node.op_type, "ArgMax ArgMin EyeLike NonMaxSuppression NonZero Shape Size") ||
         (output > 0 && IsOneOf(node.op_type, "MaxPool TopK Unique"));
}

bool IsWideInteger(const TenonValueInfo& value) {
  return Holds(&value, ElementType::kInt32) || Holds(&value, ElementType::kInt64);
}

}  // namespace

bool IsComparison(const TenonNode& node) {
  return IsOneOf(node.op_type, "Equal Greater GreaterOrEqual Less LessOrEqual");
}

IntegerUses::IntegerUses(const TenonGraph& graph) : risks_(graph.node_count) {
  for (const TenonNode* node : plugin::Nodes(graph)) SetRanges(*node);
  for (const TenonValueInfo* output : plugin::Outputs(graph)) needs_[output->id] = Need::kExact;
  for (size_t i = graph.node_count; i-- > 0;) risks_[i] = Judge(*graph.nodes[i]);
}

IntegerUses::Range IntegerUses::RangeOf(const TenonValueInfo& value) const {
  if ((value.flags & TENON_VALUE_FROM_SHAPES) != 0) return Range::kSmall;
  if (!IsWideInteger(value)) {
    // A float may become any integer, and no check sees that.
    const std::string_view type = NameOf(plugin::ElementTypeOf(value));
    return type.find("float") != std::string_view::npos ? Range::kAny : Range::kSmall;
  }
  if (const plugin::Tensor constant{value.small_constant}) {
    Range range = Range::kSmall;
    for (int64_t i = 0; i < constant.element_count(); ++i) {
      const int64_t number = constant.type() == ElementType::kInt64 ? constant.data<int64_t>()[i]
                                                                    : constant.data<int32_t>()[i];
      if (!FitsIn32Bits(number)) return Range::kAny;
      if (number < -kSmallLimit || number > kSmallLimit) range = Range::kChecked;
    }
    return range;
  }
  const auto found = ranges_.find(value.id);
  return found != ranges_.end() ? found->second : Range::kChecked;
}

IntegerUses::Need IntegerUses::NeedOf(const TenonValueInfo& value) const {
  const auto found = needs_.find(value.id);
  return found != needs_.end() ? found->second : Need::kClamped;
}

IntegerUses::Range IntegerUses::RangeOfData(const TenonNode& node) const {
  Range range = Range::kSmall;
  for (size_t i = 0; i < node.input_count; ++i) {
    if (node.inputs[i] != nullptr && !Selects(node, i)) {
      range = std::max(range, RangeOf(*node.inputs[i]));
    }
  }
  return range;
}

void IntegerUses::SetRanges(const TenonNode& node) {
  for (size_t i = 0; i < node.output_count; ++i) {
    const TenonValueInfo* output = node.outputs[i];
    if (output == nullptr || !IsWideInteger(*output)) continue;
    Range range = GivesPositions(node, i) ? Range::kSmall : RangeOfData(node);
    if (Holds(output, ElementType::kInt32)) range = std::min(range, Range::kChecked);
    ranges_[output->id] = range;
  }
}

const char* IntegerUses::Judge(const TenonNode& node) {
  const std::string_view op = node.op_type;
  const TenonValueInfo* first = node.input_count > 0 ? node.inputs[0] : nullptr;
  const Range range = RangeOfData(node);
  const bool casts = IsOneOf(op, "Cast CastLike");

  const auto is_small = [&](const TenonValueInfo* x) { return RangeOf(*x) == Range::kSmall; };

  bool reads_int64 = false;
  for (size_t i = 0; i < node.input_count; ++i) {
    reads_int64 |= Holds(node.inputs[i], ElementType::kInt64) && !Selects(node, i);
  }
  Need need = Need::kChecked;
  bool narrows = reads_int64 && range != Range::kSmall;
  if ((casts || IsOneOf(op, kMovers)) && Holds(node.outputs[0], ElementType::kInt64)) {
    need = Need::kClamped;
    for (const TenonValueInfo* output : plugin::Outputs(node)) {
      if (output != nullptr) need = std::max(need, NeedOf(*output));
    }
    const bool fits = range == Range::kSmall || Holds(first, ElementType::kInt32);
    narrows = !fits && (need == Need::kExact || (need == Need::kChecked && range == Range::kAny));
  } else if (IsComparison(node) && std::ranges::any_of(plugin::Inputs(node), is_small)) {
    narrows = false;
    need = Need::kClamped;
  } else if (casts || IsComparison(node) || op == "Trilu") {
    // These make masks. Refusing them for what a mask never holds would split most transformers.
    narrows = reads_int64 && range == Range::kAny;
  }

  const char* risk = nullptr;
  if (narrows) {
    risk = "OpenVINO keeps int64 in 32 bits, and these numbers may need more";
  } else if (Holds(first, ElementType::kInt32) && range != Range::kSmall &&
             IsOneOf(op, kInFloat32)) {
    risk = "OpenVINO computes this in float32, which rounds an int32 above 2^24";
  } else if ((Holds(first, ElementType::kInt8) || Holds(first, ElementType::kUint8)) &&
             IsOneOf(op, kSaturating)) {
    risk = "OpenVINO saturates 8-bit results that should wrap";
  }

  if (risk != nullptr) need = Need::kExact;
  for (size_t i = 0; i < node.input_count; ++i) {
    if (node.inputs[i] == nullptr || Selects(node, i)) continue;
    Need& of_input = needs_[node.inputs[i]->id];
    of_input = std::max(of_input, need);
  }
  return risk;
}

}  // namespace tenon::openvino
