// What passes and other operators need of QuantizeLinear and its relatives.
#pragma once

#include "cpu/kernels/quantize.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Private. A Gather, with "gather_axis" for its axis, from the output of a DequantizeLinear, with
// that one's attributes. Its inputs are x, of 8 bits at most, the indices, the scale and the zero
// point.
inline constexpr const char* kGatherDequantized = "GatherDequantized";

struct ByteQuantization {
  Quantization quantization;
  bool is_signed;

  bool operator==(const ByteQuantization&) const = default;
};

// Empty unless `node` is either operator, between float32 and bytes, with one constant scale that
// is positive and finite, and one constant zero point.
std::optional<ByteQuantization> ConstantQuantizationOf(const kit::Graph& graph,
                                                       const kit::Node& node);

// DynamicQuantizeLinear of the first input. `bytes` may be null.
Result<Quantization> QuantizeDynamically(const plugin::RunContext& run, Isa isa, int64_t threads,
                                         uint8_t* bytes);

// The output of `node`, a DequantizeLinear whose inputs are all constant.
Result<kit::Value*> DequantizeConstant(kit::Graph& graph, const kit::Node& node, Isa isa);

}  // namespace tenon::cpu
