// What a plugin may do while it compiles a partition. TenonHost has the contracts.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/graph.h>
#include <tenon/plugin/host.h>
#include <tenon/plugin/step.h>

#include <span>
#include <string>
#include <vector>

namespace tenon::plugin {

class Builder {
 public:
  explicit Builder(TenonBuilder* raw) : raw_(raw) {}

  ThreadPool pool() const { return ThreadPool(raw_->pool); }
  bool optimize() const { return raw_->optimize != 0; }
  bool deterministic() const { return raw_->deterministic != 0; }

  Result<Tensor> ReadConstant(ValueId id) {
    const TenonValue* tensor = nullptr;
    TENON_CHECK(detail::FromError(detail::host->read_constant(raw_, id, &tensor)));
    return Tensor(tensor);
  }

  Result<ValueId> AddConstant(ElementType type, Dims shape, const void* data) {
    const TenonValue tensor = DescribeTensor(type, shape, data);
    ValueId id = kNoValue;
    TENON_CHECK(detail::FromError(detail::host->add_constant(raw_, &tensor, &id)));
    return id;
  }

  Result<ValueId> AddValue(ElementType type) {
    ValueId id = kNoValue;
    TENON_CHECK(
        detail::FromError(detail::host->add_value(raw_, static_cast<TenonElementType>(type), &id)));
    return id;
  }

  // fill(std::span<const Tensor> sources, void* destination) returns Status or nothing.
  template <class F>
  Result<const void*> Pack(const std::vector<ValueId>& sources, const std::string& layout_key,
                           size_t size, F fill) {
    auto call = [&](const TenonValue* const* values, void* destination) {
      const std::vector<Tensor> tensors(values, values + sources.size());
      return fill(std::span<const Tensor>(tensors), destination);
    };
    const TenonPacking packing{
        .struct_size = sizeof(TenonPacking),
        .source_count = sources.size(),
        .sources = sources.data(),
        .layout_key = layout_key.c_str(),
        .size = size,
        .state = &call,
        .fill = [](void* state, const TenonValue* const* values, void* destination) {
          return detail::Guard(
              [&] { return (*static_cast<decltype(call)*>(state))(values, destination); });
        }};
    const void* packed = nullptr;
    TENON_CHECK(detail::FromError(detail::host->pack(raw_, &packing, &packed)));
    return packed;
  }

  [[gnu::noinline]] Status AddStep(Step step) {
    std::vector<ValueId> inputs;
    std::vector<uint32_t> input_flags;
    for (const StepInput& input : step.inputs) {
      inputs.push_back(input.id);
      input_flags.push_back(input.flags);
    }
    TenonStep raw{.struct_size = sizeof(TenonStep),
                  .name = step.name.c_str(),
                  .node_count = step.nodes.size(),
                  .nodes = step.nodes.data(),
                  .input_count = inputs.size(),
                  .inputs = inputs.data(),
                  .input_flags = input_flags.data(),
                  .output_count = step.outputs.size(),
                  .outputs = step.outputs.data()};
    if (step.shapes_from_run) raw.flags |= TENON_STEP_SHAPES_FROM_RUN;
    if (step.outputs_on_host) raw.flags |= TENON_STEP_OUTPUTS_ON_HOST;
    if (step.recordable) raw.flags |= TENON_STEP_RECORDABLE;
    std::move(step.prepare).MoveInto(raw);
    return detail::FromError(detail::host->add_step(raw_, &raw));
  }

 private:
  TenonBuilder* raw_;
};

// The step that stands for exactly `node`, with its inputs and outputs in order.
inline Step StepFor(const TenonNode& node, Prepare prepare) {
  Step step{.name = node.op_type, .nodes = {&node}, .prepare = std::move(prepare)};
  for (const TenonValueInfo* input : Inputs(node)) step.inputs.emplace_back(IdOf(input));
  for (const TenonValueInfo* output : Outputs(node)) step.outputs.push_back(IdOf(output));
  return step;
}

}  // namespace tenon::plugin
