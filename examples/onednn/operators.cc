// ONNX's operators as oneDNN's primitives. Each function reads a node's attributes, refuses what it
// cannot run, and returns a function that checks shapes once they are known.
#include <tenon/plugin/attributes.h>

#include <algorithm>
#include <climits>
#include <stdexcept>

#include "onednn.h"

namespace onednn {
namespace {

using dnnl::algorithm;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

// Row-major, as all of Tenon's tensors are. Like oneDNN it throws, and Tenon's wrapper catches.
Layout Dense(const Shape& shape) {
  if (CheckedElementCount(shape).value_or(INT64_MAX) > INT_MAX) {
    throw std::length_error(Format("expected fewer than 2^31 elements, found {}", shape));
  }
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size() - 1; i > 0; --i) {
    strides[i - 1] = strides[i] * std::max<int64_t>(shape[i], 1);
  }
  return {shape, dnnl::memory::data_type::f32, strides};
}

Shape WithLeadingOnes(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Ranks are settled here, since a node that was taken cannot go back to another provider.
Status RequireRank(const TenonValueInfo& value, int64_t least, int64_t most) {
  const int64_t rank = value.type->rank;
  if (rank >= least && rank <= most) return {};
  return NotImplemented("input \"{}\": expected a rank from {} to {}, found {}", value.name, least,
                        most, rank < 0 ? "an unknown one" : std::to_string(rank));
}

// ---- Convolution and pooling --------------------------------------------------------------------

// An entry for each spatial axis. `gaps` are oneDNN's dilations, which are ONNX's less one.
struct Window {
  Shape kernel, strides, gaps, before, after;
  std::string auto_pad;
};

Result<Window> ReadWindow(const TenonNode& node) {
  TENON_CHECK(RequireRank(*node.inputs[0], 3, 5));
  const int64_t axes = node.inputs[0]->type->rank - 2;
  const Attributes attributes(node);
  const auto read = [&](const char* name, int64_t count, int64_t least) -> Result<Shape> {
    constexpr int64_t kMost = 1 << 14;  // Keeps oneDNN's 32-bit arithmetic in range.
    if (!attributes.Has(name)) return Shape(count, least);
    TENON_TRY(Shape values, attributes.Ints(name));
    const auto in_range = [&](int64_t value) { return value >= least && value <= kMost; };
    if (std::ssize(values) == count && std::ranges::all_of(values, in_range)) return values;
    return NotImplemented("attribute \"{}\": expected {} numbers from {} to {}, found {}", name,
                          count, least, kMost, values);
  };
  Window window;
  if (attributes.Has("kernel_shape")) {
    TENON_TRY(window.kernel, read("kernel_shape", axes, 1));
  }
  TENON_TRY(window.strides, read("strides", axes, 1));
  TENON_TRY(window.gaps, read("dilations", axes, 1));
  for (int64_t& gap : window.gaps) --gap;
  TENON_TRY(const Shape pads, read("pads", 2 * axes, 0));
  window.before.assign(pads.begin(), pads.begin() + axes);
  window.after.assign(pads.begin() + axes, pads.end());
  TENON_TRY(window.auto_pad, attributes.String("auto_pad", "NOTSET"));
  const std::string& mode = window.auto_pad;
  if (mode == "NOTSET") return window;
  if ((mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER") &&
      pads == Shape(2 * axes, 0)) {
    return window;
  }
  return NotImplemented("auto_pad is \"{}\", with pads {}", mode, pads);
}

// Settles automatic padding for the image `x`, and returns the shape of the output.
Result<Shape> Slide(Window& window, const Shape& x, int64_t channels) {
  Shape y{x[0], channels};
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const int64_t size = x[i + 2], stride = window.strides[i];
    const int64_t span = (window.kernel[i] - 1) * (window.gaps[i] + 1) + 1;
    if (window.auto_pad.starts_with("SAME")) {
      const int64_t padding = std::max<int64_t>((size - 1) / stride * stride + span - size, 0);
      window.before[i] = window.auto_pad == "SAME_UPPER" ? padding / 2 : (padding + 1) / 2;
      window.after[i] = padding - window.before[i];
    }
    const int64_t padded = window.before[i] + size + window.after[i];
    if (span < 1 || padded < span) {
      return InvalidArgument("input \"X\": a window of {} does not fit in {}", window.kernel, x);
    }
    y.push_back((padded - span) / stride + 1);
  }
  return y;
}

Result<Lowering> LowerConv(const TenonNode& node) {
  TENON_TRY(const Window declared, ReadWindow(node));
  TENON_TRY(const int64_t groups, Attributes(node).Int("group", 1));
  if (groups < 1) return InvalidModel("attribute \"group\": expected 1 or more, found {}", groups);

  return [=](const std::vector<Shape>& inputs) -> Result<Call> {
    const Shape &x = inputs[0], &w = inputs[1];
    if (w.size() != x.size() || x[1] % groups != 0 || w[0] % groups != 0 || w[1] != x[1] / groups) {
      return InvalidArgument("input \"W\": {} does not suit an image of {} with group {}", w, x,
                             groups);
    }
    Window window = declared;
    window.kernel.assign(w.begin() + 2, w.end());
    if (!declared.kernel.empty() && declared.kernel != window.kernel) {
      return InvalidArgument("input \"W\": expected a kernel of {}, found {}", declared.kernel, w);
    }
    if (inputs.size() > 2 && inputs[2] != Shape{w[0]}) {
      return InvalidArgument("input \"B\": expected [{}], found {}", w[0], inputs[2]);
    }
    Shape grouped = w;
    grouped[0] /= groups;
    if (groups > 1) grouped.insert(grouped.begin(), groups);

    Call call{.inputs = {Dense(x), Dense(grouped)}};
    const Layout bias = inputs.size() > 2 ? call.inputs.emplace_back(Dense(inputs[2])) : Layout();
    TENON_TRY(call.output_shape, Slide(window, x, w[0]));
    call.output = Dense(call.output_shape);
    call.describe = [=, from = AnyLayout(call.inputs[0]), to = AnyLayout(call.output)](
                        const Layout& weights, const auto& attributes, const auto& engine) {
      return dnnl::convolution_forward::primitive_desc(
          {kInference, algorithm::convolution_direct, from, weights, bias, to, window.strides,
           window.gaps, window.before, window.after},
          attributes, engine);
    };
    return call;
  };
}

Result<Lowering> LowerPool(const TenonNode& node) {
  const std::string_view op = node.op_type;
  TENON_TRY(const Window declared, ReadWindow(node));
  TENON_TRY(const bool rounds_up, Attributes(node).Bool("ceil_mode", false));
  TENON_TRY(const bool counts_padding, Attributes(node).Bool("count_include_pad", false));
  if (rounds_up) return NotImplemented("ceil_mode is set, and oneDNN rounds sizes down");
  if (node.output_count > 1 && node.outputs[1] != nullptr) {
    return NotImplemented("output \"Indices\" is wanted, which oneDNN does not give");
  }
  for (size_t i = 0; i < declared.kernel.size(); ++i) {
    const int64_t padding = std::max(declared.before[i], declared.after[i]);
    if (declared.gaps[i] > 0) return NotImplemented("the window is dilated");
    if (padding >= declared.kernel[i]) return NotImplemented("a window may hold only padding");
  }
  const algorithm kind = op.ends_with("MaxPool") ? algorithm::pooling_max
                         : counts_padding        ? algorithm::pooling_avg_include_padding
                                                 : algorithm::pooling_avg_exclude_padding;

  return [=, global = op.starts_with("Global")](const std::vector<Shape>& inputs) -> Result<Call> {
    const Shape& x = inputs[0];
    Window window = declared;
    if (global) window.kernel.assign(x.begin() + 2, x.end());
    Call call{.inputs = {Dense(x)}};
    TENON_TRY(call.output_shape, Slide(window, x, x[1]));
    call.output = Dense(call.output_shape);
    call.describe = [=, from = call.inputs[0], to = call.output](
                        const Layout&, const auto& attributes, const auto& engine) {
      return dnnl::pooling_forward::primitive_desc(
          {kInference, kind, from, to, window.strides, window.kernel, window.before, window.after},
          attributes, engine);
    };
    return call;
  };
}

// ---- Matrix products ----------------------------------------------------------------------------

// `operands` are A, B and perhaps a bias, of one rank.
Result<Call> Multiply(std::vector<Layout> operands) {
  const Shape a = operands[0].dims(), b = operands[1].dims();
  const size_t rank = a.size();
  bool fits = a[rank - 1] == b[rank - 2];
  Shape y = a;
  y[rank - 1] = b[rank - 1];
  for (size_t i = 0; i + 2 < rank; ++i) {
    fits &= a[i] == b[i] || a[i] == 1 || b[i] == 1;
    if (a[i] == 1) y[i] = b[i];
  }
  if (!fits) return InvalidArgument("cannot multiply {} by {}", a, b);

  const Layout bias = operands.size() > 2 ? operands[2] : Layout();
  Call call{.output_shape = y, .inputs = std::move(operands), .output = Dense(y)};
  call.describe = [=, from = call.inputs[0], to = call.output](
                      const Layout& weights, const auto& attributes, const auto& engine) {
    return dnnl::matmul::primitive_desc({from, weights, bias, to}, attributes, engine);
  };
  return call;
}

Result<Lowering> LowerMatMul(const TenonNode& node) {
  for (const TenonValueInfo* input : Inputs(node)) {
    TENON_CHECK(RequireRank(*input, 2, DNNL_MAX_NDIMS));
  }
  return [](const std::vector<Shape>& inputs) {
    const size_t rank = std::max(inputs[0].size(), inputs[1].size());
    return Multiply(
        {Dense(WithLeadingOnes(inputs[0], rank)), Dense(WithLeadingOnes(inputs[1], rank))});
  };
}

Result<Lowering> LowerGemm(const TenonNode& node) {
  const Attributes attributes(node);
  TENON_CHECK(RequireRank(*node.inputs[0], 2, 2));
  TENON_CHECK(RequireRank(*node.inputs[1], 2, 2));
  for (const char* name : {"alpha", "beta"}) {
    TENON_TRY(const float scale, attributes.Float(name, 1.0f));
    if (scale != 1) return NotImplemented("attribute \"{}\": expected 1, found {}", name, scale);
  }
  TENON_TRY(const bool transpose_a, attributes.Bool("transA", false));
  TENON_TRY(const bool transpose_b, attributes.Bool("transB", false));

  return [=](const std::vector<Shape>& inputs) -> Result<Call> {
    std::vector<Layout> operands{Dense(inputs[0]), Dense(inputs[1])};
    if (transpose_a) operands[0] = operands[0].permute_axes({1, 0});
    if (transpose_b) operands[1] = operands[1].permute_axes({1, 0});
    if (inputs.size() > 2) {
      const Shape y{operands[0].dims()[0], operands[1].dims()[1]};
      const Shape c = WithLeadingOnes(inputs[2], std::max<size_t>(inputs[2].size(), 2));
      if (c.size() != 2 || (c[0] != 1 && c[0] != y[0]) || (c[1] != 1 && c[1] != y[1])) {
        return InvalidArgument("input \"C\": cannot broadcast {} to {}", inputs[2], y);
      }
      operands.push_back(Dense(c));
    }
    return Multiply(std::move(operands));
  };
}

// ---- Activations --------------------------------------------------------------------------------

Result<Lowering> LowerActivation(const TenonNode& node) {
  TENON_TRY(const Activation activation, ReadActivation(node));
  return [=](const std::vector<Shape>& inputs) {
    const Layout flat = Dense({ElementCount(inputs[0])});
    Call call{.output_shape = inputs[0], .inputs = {flat}, .output = flat, .in_place = true};
    call.describe = [=](const Layout&, const auto& attributes, const auto& engine) {
      return dnnl::eltwise_forward::primitive_desc(
          {kInference, activation.algorithm, flat, activation.alpha}, attributes, engine);
    };
    return call;
  };
}

struct Operator {
  const char* name;
  int32_t since_version;
  Result<Lowering> (*lower)(const TenonNode&);
};

constexpr Operator kOperators[] = {
    {"AveragePool", 1, LowerPool},   {"Conv", 1, LowerConv},
    {"Elu", 1, LowerActivation},     {"Gelu", 20, LowerActivation},
    {"Gemm", 1, LowerGemm},          {"GlobalAveragePool", 1, LowerPool},
    {"GlobalMaxPool", 1, LowerPool}, {"LeakyRelu", 1, LowerActivation},
    {"MatMul", 1, LowerMatMul},      {"MaxPool", 1, LowerPool},
    {"Relu", 1, LowerActivation},    {"Sigmoid", 1, LowerActivation},
    {"Tanh", 1, LowerActivation},
};

}  // namespace

Result<Activation> ReadActivation(const TenonNode& node) {
  const std::string_view op = node.op_type;
  if (op == "Relu") return Activation{algorithm::eltwise_relu};
  if (op == "Sigmoid") return Activation{algorithm::eltwise_logistic};
  if (op == "Tanh") return Activation{algorithm::eltwise_tanh};
  if (op == "LeakyRelu" || op == "Elu") {
    TENON_TRY(const float alpha, Attributes(node).Float("alpha", op == "Elu" ? 1.0f : 0.01f));
    return Activation{op == "Elu" ? algorithm::eltwise_elu : algorithm::eltwise_relu, alpha};
  }
  if (op == "Gelu") {
    TENON_TRY(const std::string form, Attributes(node).String("approximate", "none"));
    if (form == "none") return Activation{algorithm::eltwise_gelu_erf};
    if (form == "tanh") return Activation{algorithm::eltwise_gelu_tanh};
    return InvalidModel("attribute \"approximate\": expected none or tanh, found {}", form);
  }
  return NotImplemented("{} is no activation", op);
}

Result<Lowering> Lower(const TenonNode& node) {
  const Operator* op =
      std::ranges::find(kOperators, std::string_view(node.op_type), &Operator::name);
  if (*node.domain != '\0' || op == std::end(kOperators)) {
    return NotImplemented("it has no {}", node.op_type);
  }
  // The host has checked the node against ONNX's schema, so the other inputs have this type too.
  if (const ElementType type = ElementTypeOf(*node.inputs[0]); type != ElementType::kFloat32) {
    return NotImplemented("expected float32, found {}", type);
  }
  for (const TenonValueInfo* input : Inputs(node)) {
    const Dims shape = input != nullptr ? StaticShapeOf(*input).value_or(Dims()) : Dims();
    if (std::ranges::count(shape, 0) > 0) return NotImplemented("\"{}\" is empty", input->name);
  }
  return op->lower(node);
}

std::vector<OperatorSupport> ListOperators() {
  std::vector<OperatorSupport> list;
  for (const Operator& op : kOperators) {
    list.push_back({"", op.name, op.since_version, uint64_t{1} << TENON_FLOAT32});
  }
  return list;
}

}  // namespace onednn
