// What a model may not exceed. SECURITY.md states the same for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::core {

// Protobuf's limit. External data has none.
inline constexpr uint64_t kMaxModelBytes = INT32_MAX;
// Nodes, attributes, tensors, dimensions and so on. Two bytes of a file can be one, which takes
// hundreds in memory.
inline constexpr size_t kMaxMessages = size_t{1} << 24;
// In all of a model's graphs and functions.
inline constexpr size_t kMaxNodes = size_t{1} << 20;
// That a model or a function imports.
inline constexpr size_t kMaxOpsets = 1024;
// Of one node. Each graph in a list counts as one.
inline constexpr size_t kMaxAttributes = 1024;

inline constexpr size_t kMaxGraphDepth = 30;
// A sequence of tensors is two deep.
inline constexpr size_t kMaxTypeDepth = 8;
// Of subgraphs and calls together. It also ends a function that calls itself.
inline constexpr size_t kMaxCallDepth = 100;

// A few nested functions can stand for more than fits in memory. Large tensors do not count.
inline constexpr size_t kMaxNodesFromFunctions = size_t{1} << 18;
inline constexpr size_t kMaxBytesFromFunctions = size_t{1} << 28;
// For all of a model's sparse tensors together, since a few bytes can declare one of any size.
inline constexpr size_t kMaxDenseBytes = size_t{1} << 31;

// Of any tensor, in a model or in a run.
inline constexpr size_t kMaxRank = 64;

// A folded result may take twice the room of its inputs (half floats made whole), plus this.
inline constexpr size_t kFoldSlackBytes = size_t{64} << 10;
// All folded results together may take twice the room of the model's weights, plus this.
inline constexpr size_t kTotalFoldSlackBytes = size_t{64} << 20;

}  // namespace tenon::core
