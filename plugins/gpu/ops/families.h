// The families of operators, and the vocabulary that their files share.
#pragma once

#include "gpu/runtime.h"
#include "kit/op_table.h"
#include "kit/shapes.h"

namespace tenon::gpu {

using kit::Attributes;
using kit::Lowering;
using kit::OpTable;
using kit::PrepareContext;
using kit::RunContext;
using kit::Since;
using kit::Task;
using kit::Tensor;

class Libraries;

void AddAttention(OpTable& ops);
void AddConvolutions(OpTable& ops, Libraries* libraries);
void AddElementwise(OpTable& ops);
void AddGroupQueryAttention(OpTable& ops);
void AddImageOperators(OpTable& ops);
void AddIndexing(OpTable& ops);
void AddMovement(OpTable& ops);
void AddNormalizations(OpTable& ops);
void AddProducts(OpTable& ops, Libraries* libraries);
void AddReductions(OpTable& ops);

// Merges each elementwise node into the next, where only that one reads its result.
void FuseChains(kit::Graph& graph);

inline constexpr kit::TypeSet kFloats = kit::kTypes<float> | kit::kHalves;
inline constexpr kit::TypeSet kIntegers =
    kit::kTypes<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t>;
inline constexpr kit::TypeSet kNumbers = kFloats | kIntegers;
// A node with a value of any other type is refused.
inline constexpr kit::TypeSet kElements = kNumbers | ElementType::kBool;

inline Type TypeOf(ElementType type) { return static_cast<Type>(type); }
inline int SizeOf(ElementType type) { return static_cast<int>(ByteSize(type, 1)); }

// These two also take a tensor that is left out.
inline Input In(Tensor tensor) {
  return tensor ? Input{tensor.data(), TypeOf(tensor.type())} : Input{};
}
inline Output Out(plugin::OutputTensor tensor) {
  return tensor ? Output{tensor.data(), TypeOf(tensor.type())} : Output{};
}

inline Status Launched(Error error) { return runtime::Check(error, "launching a kernel"); }

Result<Fault> FaultOf(const RunContext& run);

inline Lines LinesOf(kit::AxisSplit split) {
  return {split.outer * split.inner, split.size, split.inner};
}

// `strides` has an entry for each dimension. Fails if too many axes are left after merging.
Result<Walk> MakeWalk(Dims shape, Dims strides);
// Reads a dense tensor of shape `from` as one of shape `to`.
Result<Walk> BroadcastWalk(Dims from, Dims to);

}  // namespace tenon::gpu
