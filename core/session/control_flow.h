// Runs If, Loop, Scan and SequenceMap. Each body is a program, which gets a frame of its own.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/graph.h"
#include "session/frame.h"

namespace tenon::core {

// A compiled subgraph, with what must be remembered of the graph.
struct Body {
  Body(std::string attribute, const Graph& graph, Program program, const Execution& execution);

  std::string name;
  std::unique_ptr<const Executable> executable;
  std::vector<size_t> captures;  // Which of its node's it reads.
  std::vector<Type> inputs;
  // A tensor has the shape to give it if the body never runs: an unknown size counts as zero.
  std::vector<Type> outputs;
};

class Activation;

// Immutable: any thread may call.
class ControlFlow {
 public:
  using Operator = std::function<Result<std::vector<Value>>(Activation&, std::vector<Value>)>;

  // `bodies` are in the order of BodiesOf.
  static Result<std::shared_ptr<const ControlFlow>> Create(const Node& node,
                                                           std::vector<Body> bodies);

  const std::vector<Body>& bodies() const { return bodies_; }

  // `operands` are the node's inputs and then its captures, in any memory. So are the outputs,
  // which may share or borrow from them. `frame_state` is as in TenonRunContext.
  Result<std::vector<Value>> Run(const std::vector<Value>& operands, void*& frame_state,
                                 Streams& streams, const RunOptions& options) const;
  static void ReleaseFrameState(void* frame_state);

 private:
  Operator operator_;
  std::vector<Body> bodies_;
  size_t input_count_ = 0;
};

}  // namespace tenon::core
