// The part of Resolve that takes nodes out of the graph.
#pragma once

#include <memory_resource>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "graph/resolve.h"

namespace tenon::core {

// Sees each node of the graph once, in order.
class Simplifier {
 public:
  // Borrows all three. `room_to_fold` counts the bytes that folded constants may still take.
  Simplifier(Graph& graph, const Folder& fold, size_t& room_to_fold);

  // Announces nodes that are yet to be seen, and the values that were added to the graph for them.
  // Those that are small constants have their content.
  void Expect(const std::vector<Node>& nodes);
  // Points the node at the values that have replaced those it reads.
  void Redirect(Node& node) const;
  // For a node that fits its schema. Says whether it was an If that has become a call of the branch
  // that it always takes.
  bool ChooseBranch(Node& node);
  // For a node that leaves the graph in another way than through Absorb.
  void ReleaseInputs(const Node& node);
  // For a redirected and resolved node that ONNX defines. Null if the graph needs it. Otherwise
  // other values or constants now stand for its outputs, and the result is its RemovedNode::fate.
  const char* Absorb(const Node& node);
  // Redirects the graph's outputs, and removes the dead nodes, which it returns.
  std::vector<Node> Finish();

 private:
  bool ForwardsItsInput(const Node& node) const;
  bool TakeKnownContent(const Node& node);
  bool Fold(const Node& node);
  bool MergeWith(const Node& node, std::span<const ValueId> earlier_outputs);
  void SetConstant(ValueId value, Value tensor);
  void ShareIfSmall(ValueId constant);
  void Replace(ValueId value, ValueId replacement);

  Graph& graph_;
  const Folder& fold_;
  size_t& room_to_fold_;
  std::unordered_map<ValueId, size_t> folded_sizes_;
  std::vector<ValueId> replacements_;  // For each value: itself, or what stands for it.
  std::vector<size_t> reader_counts_;  // The graph's outputs count as readers.
  // Freed entry by entry, a large table would scatter the heap for all that is allocated later.
  std::pmr::monotonic_buffer_resource memory_;
  // By type, shape and bytes.
  std::pmr::unordered_map<std::pmr::string, ValueId> small_constants_{&memory_};
  // To their outputs.
  std::pmr::unordered_map<std::pmr::string, std::pmr::vector<ValueId>> computations_{&memory_};
};

}  // namespace tenon::core
