// What operators.cc, which knows ONNX, and steps.cc, which knows how to run a primitive, share.
#pragma once

#include <tenon/plugin/provider.h>

#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <vector>

namespace onednn {

using namespace tenon;
using namespace tenon::plugin;

using Layout = dnnl::memory::desc;

// What a node comes to for one set of input shapes. The layouts say how Tenon's tensors lie.
struct Call {
  Shape output_shape;
  std::vector<Layout> inputs;  // The source, then the weights and the bias, if it has them.
  Layout output;
  // The primitive may want other layouts than those above. It reads its weights as `weights`.
  std::function<dnnl::primitive_desc(const Layout& weights, const dnnl::primitive_attr&,
                                     const dnnl::engine&)>
      describe;
  bool in_place = false;
};

// Checks the shapes of a node's inputs. It holds copies of the attributes, and outlives the graph.
using Lowering = std::function<Result<Call>(const std::vector<Shape>& inputs)>;

struct Activation {
  dnnl::algorithm algorithm;
  float alpha = 0;
};

// Fails, with the reason to give the user, if this provider cannot run the node.
Result<Lowering> Lower(const TenonNode& node);
Result<Activation> ReadActivation(const TenonNode& node);
std::vector<OperatorSupport> ListOperators();

// Adds the step that runs `node`, and then the activation `fused` unless that is null.
Status AddStep(const TenonNode& node, const TenonNode* fused, const dnnl::engine& engine,
               Builder& builder);

// Leaves the layout to the primitive.
inline Layout AnyLayout(const Layout& like) {
  return {like.dims(), like.data_type(), dnnl::memory::format_tag::any};
}

}  // namespace onednn
