#include "openvino/step.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "openvino/integers.h"
#include "openvino/words.h"

namespace tenon::openvino {
namespace {

using plugin::RunContext;
using plugin::Tensor;

// The size of an output's axis: a number, or that of an input's axis.
struct Size {
  int64_t number = TENON_UNKNOWN;
  size_t input = 0;
  int64_t axis = 0;
};
using OutputSizes = std::vector<std::vector<Size>>;

// Empty unless every output's shape follows from the inputs' in that way.
std::optional<OutputSizes> FindOutputSizes(const TenonGraph& partition) {
  std::map<int64_t, Size> symbols;
  for (size_t input = 0; input < partition.input_count; ++input) {
    const Dims dims = plugin::StaticShapeOf(*partition.inputs[input]).value_or(Dims());
    for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] < TENON_UNKNOWN) symbols[dims[axis]] = {.input = input, .axis = axis};
    }
  }
  OutputSizes outputs;
  for (const TenonValueInfo* output : plugin::Outputs(partition)) {
    const std::optional<Dims> dims = plugin::StaticShapeOf(*output);
    if (!dims) return std::nullopt;
    std::vector<Size>& sizes = outputs.emplace_back();
    for (const int64_t dim : *dims) {
      if (dim < 0 && !symbols.contains(dim)) return std::nullopt;
      sizes.push_back(dim < 0 ? symbols[dim] : Size{dim});
    }
  }
  return outputs;
}

template <class T>
Status CheckRange(const std::string& name, Tensor tensor) {
  for (const T number : tensor.elements<T>()) {
    if (std::in_range<int32_t>(number)) continue;
    return InvalidArgument(
        "\"{}\" holds {}, but OpenVINO computes {} in int32; keep the nodes that read it off this "
        "provider with exclude_nodes or exclude_ops",
        name, number, tensor.type());
  }
  return {};
}

struct Frame : plugin::FrameState {
  std::unique_ptr<Request> request;
};

class Partition {
 public:
  Partition(const TenonGraph& graph, std::unique_ptr<CompiledModel> model)
      : model_(std::move(model)), output_sizes_(FindOutputSizes(graph)) {
    const IntegerUses integers(graph);
    for (const TenonValueInfo* input : plugin::Inputs(graph)) {
      inputs_.push_back({input->name, integers.MayClamp(*input)});
    }
    is_recurrent_ = std::ranges::any_of(plugin::Nodes(graph), [](const TenonNode* node) {
      return IsOneOf(node->op_type, "GRU LSTM RNN");
    });
  }

  bool shapes_from_run() const { return !output_sizes_; }

  Result<plugin::Task> operator()(plugin::PrepareContext& context) const {
    for (size_t i = 0; output_sizes_ && i < output_sizes_->size(); ++i) {
      Shape shape;
      for (const Size& size : (*output_sizes_)[i]) {
        shape.push_back(size.number >= 0 ? size.number : context.input(size.input).dim(size.axis));
      }
      context.SetOutputShape(i, shape);
    }
    return [this](RunContext& run) { return Run(run); };
  }

 private:
  struct Input {
    std::string name;
    bool may_clamp;
  };

  Status Run(RunContext& run) const {
    constexpr int kAttempts = 4;
    std::unique_ptr<Request>& request = run.frame_state<Frame>().request;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (request == nullptr || request->IsSuspect()) {
        TENON_TRY(request, model_->NewRequest());
      }
      TENON_CHECK(Bind(*request, run));
      Status status = request->Run();
      if (request->IsSuspect()) continue;
      if (status.ok())
        return shapes_from_run() ? CopyOutputs(*request, run) : CheckOutputs(*request, run);
      request.reset();
      return status;
    }
    return Fail(ErrorCode::kFailed, "other runs failed during each of {} attempts at this one",
                kAttempts);
  }

  Status Bind(Request& request, RunContext& run) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      TenonValue input = *run.input(i).raw();
      if (is_recurrent_ && run.input(i).element_count() == 0) {
        return InvalidArgument("\"{}\" is empty, at which OpenVINO's recurrent layers crash",
                               inputs_[i].name);
      }
      TENON_CHECK(Narrow(inputs_[i], input, run));
      TENON_CHECK(request.SetInput(i, Tensor(&input)));
    }
    for (size_t i = 0; !shapes_from_run() && i < run.output_count(); ++i) {
      TENON_CHECK(request.SetOutput(i, run.output(i)));
    }
    return {};
  }

  // OpenVINO would turn each of these into an int32, whatever it holds, and go on.
  static Status Narrow(const Input& input, TenonValue& value, RunContext& run) {
    if (value.element_type == TENON_UINT32) return CheckRange<uint32_t>(input.name, Tensor(&value));
    if (value.element_type == TENON_UINT64) return CheckRange<uint64_t>(input.name, Tensor(&value));
    if (value.element_type != TENON_INT64) return {};
    if (!input.may_clamp) return CheckRange<int64_t>(input.name, Tensor(&value));
    const std::span<const int64_t> numbers = Tensor(&value).elements<int64_t>();
    if (std::ranges::all_of(numbers, FitsIn32Bits)) return {};
    TENON_TRY(value.data, run.AllocateTemporary(numbers.size_bytes()));
    std::ranges::transform(numbers, static_cast<int64_t*>(value.data), [](int64_t number) {
      return std::clamp<int64_t>(number, INT32_MIN, INT32_MAX);
    });
    return {};
  }

  static Status CheckOutputs(Request& request, RunContext& run) {
    for (size_t i = 0; i < run.output_count(); ++i) {
      const Shape shape = request.OutputShape(i);
      if (SameShape(shape, run.output(i).shape())) continue;
      return Fail(ErrorCode::kFailed, "output {}: expected shape {}, but OpenVINO gave {}", i,
                  run.output(i).shape(), Dims(shape));
    }
    return {};
  }

  static Status CopyOutputs(Request& request, RunContext& run) {
    for (size_t i = 0; i < run.output_count(); ++i) {
      TENON_TRY(const plugin::OutputTensor output, run.AllocateOutput(i, request.OutputShape(i)));
      if (output.byte_size() > 0)
        std::memcpy(output.data(), request.OutputData(i), output.byte_size());
    }
    return {};
  }

  std::unique_ptr<CompiledModel> model_;
  std::vector<Input> inputs_;
  std::optional<OutputSizes> output_sizes_;
  bool is_recurrent_;
};

}  // namespace

plugin::Step MakeStep(const TenonGraph& partition, std::unique_ptr<CompiledModel> model) {
  Partition prepare(partition, std::move(model));
  const plugin::NodeList nodes = plugin::Nodes(partition);
  plugin::Step step{.name = "OpenVINO",
                    .nodes = {nodes.begin(), nodes.end()},
                    .shapes_from_run = prepare.shapes_from_run()};
  step.prepare = std::move(prepare);
  for (const TenonValueInfo* input : plugin::Inputs(partition)) step.inputs.emplace_back(input->id);
  for (const TenonValueInfo* output : plugin::Outputs(partition))
    step.outputs.push_back(output->id);
  return step;
}

}  // namespace tenon::openvino
