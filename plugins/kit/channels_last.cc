// Each node that moves to channels-last gets a Transpose before its images and one after. The next
// such node reads from before that Transpose, which then goes unless something else needs it.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "kit/fused_products.h"
#include "kit/matcher.h"
#include "kit/shapes.h"
#include "kit/window.h"

namespace tenon::kit {
namespace {

bool IsOneOf(std::string_view op, std::span<const std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

// Each element of the output follows from those at its own position, after broadcasting.
bool IsElementwise(std::string_view op) {
  // clang-format off
  static constexpr std::string_view kOthers[] = {
      "Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "BitShift",
      "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "Ceil", "Celu", "Cos", "Cosh",
      "Div", "Equal", "Floor", "Greater", "GreaterOrEqual", "Identity", "IsInf", "IsNaN", "Less",
      "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow", "PRelu",
      "Reciprocal", "Round", "Shrink", "Sign", "Sin", "Sinh", "Softsign", "Sqrt", "Sub", "Sum",
      "Tan", "ThresholdedRelu", "Where", "Xor"};
  // clang-format on
  return IsOneOf(op, kOthers) || IsOneOf(op, ActivationOps());
}

// With one scale these are elementwise too, so quantised images keep their layout.
bool QuantizesByOneScale(const Node& node) {
  if (node.op != "QuantizeLinear" && node.op != "DequantizeLinear") return false;
  const std::optional<Shape>& scale = node.input(1)->shape;
  return scale && (scale->empty() || *scale == Shape{1});
}

Shape Axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Empty unless `node` is a Transpose with a valid perm of `rank`.
std::optional<Shape> PermutationOf(const Node* node, size_t rank) {
  if (node == nullptr || node->op != "Transpose") return std::nullopt;
  Result<Shape> perm = node->attributes().Ints("perm");
  const Shape axes = Axes(rank);
  if (!perm.ok() || !std::is_permutation(perm->begin(), perm->end(), axes.begin(), axes.end())) {
    return std::nullopt;
  }
  return *std::move(perm);
}

class LayoutPass {
 public:
  explicit LayoutPass(Graph& graph) : graph_(graph) {}

  Status Visit(Node& node) {
    if (node.op == kFusedConv || node.op == kFusedConvTranspose) return MoveConv(node);
    if (IsWindowPool(node)) return MovePool(node, node.input(0)->shape->size());
    if (node.op == "Reshape") return MoveReshape(node);

    // The rest follow their inputs.
    const size_t rank = RankOfImages(node);
    if (rank == 0) return {};
    if (node.op == "Transpose") return MergeTranspose(node, rank);
    if (node.op == "Concat") return MoveConcat(node, rank);
    if (node.op == "Resize" || node.op == "Upsample") return MoveResize(node);
    if (node.op == "Split") return MoveSplit(node);
    if (node.op == "Slice") return MoveSlice(node);
    if (node.op == "ReduceMean") return MoveMean(node, rank);
    if (node.op == "BatchNormalization") return MoveNormalization(node);
    if (node.op == "Pad") return MovePad(node);
    if (node.op == "GlobalAveragePool" || node.op == "GlobalMaxPool") {
      return graph_.fused_types().Has(node.input(0)->type) ? MovePool(node, rank) : Status();
    }
    const bool is_elementwise = IsElementwise(node.op) || QuantizesByOneScale(node);
    return is_elementwise ? MoveElementwise(node, rank) : Status();
  }

 private:
  bool IsWindowPool(const Node& node) const {
    if (node.op != "MaxPool" && node.op != "AveragePool") return false;
    const Value& x = *node.input(0);
    return graph_.fused_types().Has(x.type) && node.output(1) == nullptr && x.shape &&
           x.shape->size() > 2 && x.shape->size() <= 2 + kMaxImageAxes;
  }

  // Of an input that was computed channels-last. Zero if there is none.
  size_t RankOfImages(const Node& node) const {
    for (const Value* input : node.inputs()) {
      if (born_channels_last_.contains(input)) return twins_.at(input)->shape->size();
    }
    return 0;
  }

  Status MoveConv(Node& node) {
    const size_t rank = node.input(1)->shape->size();
    TENON_CHECK(MoveInput(node, 0, rank));
    TENON_CHECK(MoveInput(node, kResidualInput, rank));
    return MoveOutput(node, rank);
  }

  Status MovePool(Node& node, size_t rank) {
    node.SetInt(kChannelsLastAttribute, 1);
    TENON_CHECK(MoveInput(node, 0, rank));
    return MoveOutput(node, rank);
  }

  Status MoveConcat(Node& node, size_t rank) {
    TENON_TRY(const int64_t written_axis, node.attributes().Int("axis", 1));
    const Result<int64_t> axis = NormalizeAxis(written_axis, static_cast<int64_t>(rank));
    const auto is_image = [&](const Value* input) { return input && input->HasRank(rank); };
    if (!axis.ok() || !std::all_of(node.inputs().begin(), node.inputs().end(), is_image)) return {};
    node.SetInt("axis", ChannelsFirst(Axes(rank))[*axis]);
    for (size_t i = 0; i < node.inputs().size(); ++i) TENON_CHECK(MoveInput(node, i, rank));
    return MoveOutput(node, rank);
  }

  // Some operators can be told which axes their other inputs are about, in any order. This gives
  // where the `named` axes of the first input go, or all of them for an empty list. It gives
  // nothing if the list is faulty, or that input was not computed channels-last.
  std::optional<Shape> MovedAxes(const Node& node, Dims named) const {
    if (!born_channels_last_.contains(node.input(0))) return std::nullopt;
    Shape places = ChannelsFirst(Axes(twins_.at(node.input(0))->shape->size()));
    if (named.empty()) return places;
    Result<Shape> axes = NormalizeAxes(named, std::ssize(places));
    if (!axes.ok()) return std::nullopt;
    for (int64_t& axis : *axes) axis = places[axis];
    return *std::move(axes);
  }

  Status MoveFirstInputAndOutputs(Node& node) {
    const size_t rank = twins_.at(node.input(0))->shape->size();
    TENON_CHECK(MoveInput(node, 0, rank));
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.output(i) != nullptr) TENON_CHECK(MoveOutput(node, rank, i));
    }
    return {};
  }

  Status MoveSplit(Node& node) {
    TENON_TRY(const int64_t named, node.attributes().Int("axis", 0));
    const std::optional<Shape> axes = MovedAxes(node, Shape{named});
    if (!axes) return {};
    node.SetInt("axis", axes->front());
    return MoveFirstInputAndOutputs(node);
  }

  Status MoveSlice(Node& node) {
    constexpr size_t kAxesInput = 3;
    const Shape named = graph_.IntsOf(node.input(kAxesInput)).value_or(Shape());
    const std::optional<Shape> axes = named.empty() ? std::nullopt : MovedAxes(node, named);
    if (!axes) return {};
    // The lists of a Slice have one type.
    if (node.input(kAxesInput)->type != ElementType::kInt64) return {};
    TENON_TRY(Value * constant, graph_.AddInts(*axes));
    node.SetInput(kAxesInput, constant);
    return MoveFirstInputAndOutputs(node);
  }

  // A mean over each whole channel is a pool.
  Status MoveMean(Node& node, size_t rank) {
    const Shape named = graph_.IntsOf(node.input(1)).value_or(Shape());
    std::optional<Shape> axes = named.empty() ? std::nullopt : MovedAxes(node, named);
    TENON_TRY(const bool keeps_axes, node.attributes().Bool("keepdims", true));
    if (!axes || !keeps_axes || !graph_.fused_types().Has(node.input(0)->type)) return {};
    std::ranges::sort(*axes);
    if (axes->size() != rank - 2 || axes->front() != 1 || axes->back() != std::ssize(*axes))
      return {};
    return MovePool(graph_.Replace(node, {"GlobalAveragePool", {node.input(0)}, {node.output(0)}}),
                    rank);
  }

  // Between an image and a list of its pixels, whose Transpose the layout then makes needless.
  Status MoveReshape(Node& node) {
    Value& from = *node.input(0);
    const Value& to = *node.output(0);
    if (!from.shape || !to.shape || std::min(from.shape->size(), to.shape->size()) < 3 ||
        !ProvablyEqual(Dims(*from.shape).first(2), Dims(*to.shape).first(2))) {
      return {};
    }
    const bool lists_pixels = born_channels_last_.contains(&from) &&
                              PermutationOf(to.SoleConsumer(), 3) == ChannelsLast(Axes(3));
    const bool makes_image = to.shape->size() > 3 && from.HasRank(3) && from.SoleConsumer() &&
                             PermutationOf(from.producer(), 3) == ChannelsFirst(Axes(3));
    if (!lists_pixels && !makes_image) return {};
    node.SetInt(kChannelsLastAttribute, 1);
    TENON_CHECK(MoveInput(node, 0, from.shape->size()));
    return MoveOutput(node, to.shape->size());
  }

  Status MoveNormalization(Node& node) {
    TENON_TRY(const std::vector<Node*> parts, SpellAsScaleAndShift(graph_, node));
    for (Node* part : parts) TENON_CHECK(MoveElementwise(*part, part->input(0)->shape->size()));
    return {};
  }

  Status MoveResize(Node& node) {
    TENON_TRY(const Shape named, node.attributes().Ints("axes"));
    const std::optional<Shape> axes = MovedAxes(node, named);
    if (!axes) return {};
    node.SetInts("axes", *axes);
    return MoveFirstInputAndOutputs(node);
  }

  Status MovePad(Node& node) {
    constexpr size_t kAxesInput = 3;
    Shape named;
    if (node.input(kAxesInput) != nullptr) {
      named = graph_.IntsOf(node.input(kAxesInput)).value_or(Shape());
      if (named.empty()) return {};
    }
    const std::optional<Shape> axes = MovedAxes(node, named);
    if (!axes) return {};
    TENON_TRY(Value * constant, graph_.AddInts(*axes));
    node.SetInput(kAxesInput, constant);
    return MoveFirstInputAndOutputs(node);
  }

  Status MoveElementwise(Node& node, size_t rank) {
    const auto can_move = [&](const Value* input) {
      return input == nullptr || input->HasRank(rank) ||
             (input->shape && input->shape->size() < rank &&
              (IsScalar(*input) || input->is_constant));
    };
    if (!std::all_of(node.inputs().begin(), node.inputs().end(), can_move)) return {};
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) != nullptr && !IsScalar(*node.input(i))) {
        TENON_CHECK(MoveInput(node, i, rank));
      }
    }
    return MoveOutput(node, rank);
  }

  Status MergeTranspose(Node& node, size_t rank) {
    std::optional<Shape> perm = PermutationOf(&node, rank);
    if (!perm) return {};
    const Shape places = ChannelsFirst(Axes(rank));
    for (int64_t& axis : *perm) axis = places[axis];
    node.SetInts("perm", *perm);
    if (*perm == Axes(rank)) node.op = "Identity";
    return MoveInput(node, 0, rank);
  }

  static bool IsScalar(const Value& value) {
    return std::count(value.shape->begin(), value.shape->end(), 1) == std::ssize(*value.shape);
  }

  // Then its elements are in the same order in both layouts.
  static bool LiesAlongChannels(const Value& value, size_t rank) {
    const Shape& shape = *value.shape;
    return value.type != ElementType::kString && shape.size() + 1 >= rank && shape.size() <= rank &&
           shape.rbegin()[rank - 2] == ElementCount(shape) && ElementCount(shape) > 0;
  }

  // A value of lower rank must be a constant, and gains axes as in broadcasting.
  Result<Value*> NewTwin(const Value& value, size_t rank) {
    Shape shape(rank, value.shape ? 1 : TENON_UNKNOWN);
    if (value.shape) {
      std::copy_n(value.shape->rbegin(), std::min(rank, value.shape->size()), shape.rbegin());
    }
    return graph_.AddValue(value.type, ChannelsLast(shape));
  }

  // Inserts what makes the channels-last form of `value` before `reader`.
  Result<Value*> Transposed(Node& reader, Value* value, size_t rank) {
    if (value->is_constant && LiesAlongChannels(*value, rank)) {
      TENON_TRY(const Tensor elements, graph_.ReadConstant(*value));
      Shape shape(rank, 1);
      shape.back() = elements.element_count();
      return graph_.AddConstant(value->type, shape, elements.data());
    }
    TENON_TRY(Value * twin, NewTwin(*value, rank));
    if (value->shape && value->shape->size() < rank) {
      TENON_TRY(Value * axes, graph_.AddInts(Axes(rank - value->shape->size())));
      TENON_TRY(Value * raised, graph_.AddValue(value->type, ChannelsFirst(*twin->shape)));
      graph_.InsertBefore(reader, {"Unsqueeze", {value, axes}, {raised}});
      value = raised;
    }
    Shape perm = ChannelsLast(Axes(rank));
    if (const std::optional<Shape> earlier = PermutationOf(value->producer(), rank)) {
      perm = ChannelsLast(*earlier);
      value = value->producer()->input(0);
    }
    if (perm == Axes(rank) && value->HasRank(rank)) return value;
    graph_.InsertBefore(reader, {"Transpose", {value}, {twin}}).SetInts("perm", perm);
    return twin;
  }

  Status MoveInput(Node& node, size_t index, size_t rank) {
    Value* value = node.input(index);
    if (value == nullptr) return {};
    Value*& twin = twins_[value];
    if (twin == nullptr || !twin->HasRank(rank)) {
      TENON_TRY(twin, Transposed(node, value, rank));
    }
    node.SetInput(index, twin);
    return {};
  }

  Status MoveOutput(Node& node, size_t rank, size_t index = 0) {
    Value* value = node.output(index);
    TENON_TRY(Value * twin, NewTwin(*value, rank));
    node.SetOutput(index, twin);
    graph_.InsertAfter(node, {"Transpose", {twin}, {value}})
        .SetInts("perm", ChannelsFirst(Axes(rank)));
    twins_[value] = twin;
    born_channels_last_.insert(value);
    return {};
  }

  Graph& graph_;
  std::unordered_map<const Value*, Value*> twins_;  // The same elements, channels-last.
  std::unordered_set<const Value*> born_channels_last_;
};

}  // namespace

Status UseChannelsLast(Graph& graph) {
  LayoutPass pass(graph);
  for (Node* node : graph.Nodes()) TENON_CHECK(pass.Visit(*node));
  graph.RemoveUnused();
  return {};
}

}  // namespace tenon::kit
