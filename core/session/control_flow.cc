#include "session/control_flow.h"

#include <algorithm>
#include <limits>

#include "graph/control_flow.h"
#include "memory/stacking.h"

namespace tenon::core {

using Values = std::vector<Value>;

struct BodyFrame {
  std::unique_ptr<Frame> frame;  // Null until the body runs.
  uint64_t idle_runs = 0;
};
using Frames = std::vector<BodyFrame>;

// One run of a node.
class Activation {
 public:
  Activation(const std::vector<Body>& bodies, Frames& frames, std::span<const Value> captures,
             Streams& streams, const RunOptions& options)
      : bodies_(bodies),
        frames_(frames),
        captures_(captures),
        streams_(streams),
        options_(options) {}

  const Body& body() const { return bodies_.front(); }
  Streams& streams() const { return streams_; }

  // The outputs borrow nothing. All calls are of one body.
  Result<Values> Call(const Values& inputs, size_t index = 0) {
    TENON_CHECK(options_.CheckNotTerminated());
    const Body& body = bodies_[index];
    auto& [frame, idle_runs] = frames_[index];
    idle_runs = 0;
    if (frame == nullptr) frame = std::make_unique<Frame>(*body.executable, &streams_);
    size_t next = 0;
    for (const Value& input : inputs) frame->BindInput(next++, input);
    for (const size_t capture : body.captures) frame->BindInput(next++, captures_[capture]);
    const size_t first_unchanged = std::exchange(is_first_call_, false) ? next : inputs.size();
    const std::unique_ptr<Frame, ClearFrame> clear_at_exit(frame.get());
    TENON_CHECK(frame->Execute(options_, first_unchanged));
    Values outputs(body.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      TENON_TRY(outputs[i], streams_.Retain(frame->output(i)));
    }
    return outputs;
  }

  template <class T>
  Result<T> ScalarIn(const Value& tensor, std::string_view name) const {
    if (tensor.element_count() != 1) {
      return InvalidArgument("{}: expected one element, found shape {}", name, tensor.shape());
    }
    if (tensor.location().is_host()) return *tensor.data<T>();
    TENON_TRY(const Value on_host, streams_.Fetch(tensor));
    return *on_host.data<T>();
  }

 private:
  struct ClearFrame {
    void operator()(Frame* frame) const { frame->Clear(); }
  };

  const std::vector<Body>& bodies_;
  Frames& frames_;
  std::span<const Value> captures_;
  Streams& streams_;
  const RunOptions& options_;
  bool is_first_call_ = true;
};

namespace {

template <class T>
Result<Value> ScalarOf(const Type& type, T element) {
  TENON_TRY(Value tensor, Value::Allocate(type.element_type, *type.dims));
  *tensor.data<T>() = element;
  return tensor;
}

Result<size_t> AxisOf(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis >= -count && axis < count) return axis < 0 ? axis + count : axis;
  return InvalidArgument("expected an axis of a tensor of rank {}, found {}", rank, axis);
}

// Whether each slice along `axis` is one run of whole bytes. A device copies nothing else, so other
// tensors are sliced and stacked on the host.
bool HasPlainSlices(ElementType type, Dims shape, size_t axis) {
  return BitsOf(type) >= 8 && ElementCount(shape.first(axis)) == 1;
}

Result<Value> ReadyToSlice(Streams& streams, const Value& tensor, size_t axis) {
  const bool stays =
      tensor.element_count() > 0 && HasPlainSlices(tensor.type(), tensor.shape(), axis);
  return stays ? tensor : streams.Fetch(tensor);
}

// In the memory of the last part.
Result<Value> StackPlainly(Streams& streams, const Values& parts, size_t axis) {
  const Value& last = parts.back();
  Shape shape = ToShape(last.shape());
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), std::ssize(parts));
  TENON_TRY(const MemoryId memory, streams.memories().Find(last.location()));
  TENON_TRY(Value whole, Value::Allocate(last.type(), shape, streams.memories().allocator(memory)));
  for (size_t i = 0; i < parts.size(); ++i) {
    TENON_CHECK(
        streams.Copy(whole.View(last.type(), last.shape(), i * last.byte_size()), parts[i]));
  }
  return whole;
}

// Stacks what a body gave in each iteration for an output of `type`, and pads it to `length`.
Result<Value> Gather(Streams& streams, Values& parts, const Type& type, int64_t axis,
                     int64_t length) {
  if (parts.empty() && !type.dims) return Value::Allocate(type.element_type, Shape{0});
  const Shape shape = parts.empty() ? *type.dims : ToShape(parts.front().shape());
  for (const Value& part : parts) {
    if (SameShape(part.shape(), shape)) continue;
    return InvalidArgument("expected shape {} in every iteration, found {} in iteration {}", shape,
                           part.shape(), &part - parts.data());
  }
  TENON_TRY(const size_t position, AxisOf(axis, shape.size() + 1));
  if (length > 0 && length == std::ssize(parts) && !parts.back().location().is_host() &&
      HasPlainSlices(type.element_type, shape, position)) {
    return StackPlainly(streams, parts, position);
  }
  for (Value& part : parts) {
    if (part.location().is_host()) continue;
    TENON_TRY(part, streams.Bring(part, kHostMemory));
  }
  TENON_CHECK(streams.AwaitDownloads());
  return Stack(parts, type.element_type, shape, position, length);
}

Result<Values> RunIf(Activation& run, const Values& inputs) {
  TENON_TRY(const uint8_t condition, run.ScalarIn<uint8_t>(inputs[0], "input \"cond\""));
  return run.Call({}, condition != 0 ? 0 : 1).In(condition != 0 ? "then_branch" : "else_branch");
}

// The body's condition counts even if the node has none. ONNX's text says otherwise, but exporters
// write a `break` that way.
Result<Values> RunLoop(Activation& run, Values inputs) {
  int64_t trip_count = std::numeric_limits<int64_t>::max();
  uint8_t condition = 1;
  if (!inputs[0].is_none()) {
    TENON_TRY(trip_count, run.ScalarIn<int64_t>(inputs[0], "input \"M\""));
  }
  if (!inputs[1].is_none()) {
    TENON_TRY(condition, run.ScalarIn<uint8_t>(inputs[1], "input \"cond\""));
  }
  const Body& body = run.body();
  const size_t carried = inputs.size() - 2;
  std::vector<Values> scanned(body.outputs.size() - 1 - carried);
  TENON_TRY(inputs[1], ScalarOf(body.inputs[1], true));
  for (int64_t i = 0; i < trip_count && condition != 0; ++i) {
    TENON_TRY(inputs[0], ScalarOf(body.inputs[0], i));
    TENON_TRY(Values outputs, run.Call(inputs).In("iteration {}", i));
    TENON_TRY(condition, run.ScalarIn<uint8_t>(outputs[0], "the body's condition"));
    for (size_t k = 0; k < carried; ++k) inputs[2 + k] = std::move(outputs[1 + k]);
    for (size_t k = 0; k < scanned.size(); ++k) {
      scanned[k].push_back(std::move(outputs[1 + carried + k]));
    }
  }
  inputs.erase(inputs.begin(), inputs.begin() + 2);
  for (Values& parts : scanned) {
    const size_t output = inputs.size();
    TENON_TRY(Value whole,
              Gather(run.streams(), parts, body.outputs[1 + output], 0, std::ssize(parts))
                  .In("output {}", output));
    inputs.push_back(std::move(whole));
  }
  return inputs;
}

// The one size that the tensors have along their axes, which come back counted from the front.
Result<int64_t> CommonLength(std::span<const Value> tensors, std::vector<ScanLayout::Axis>& axes) {
  int64_t length = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    TENON_TRY(axes[i].axis, AxisOf(axes[i].axis, tensors[i].shape().size()));
    const int64_t size = tensors[i].shape()[axes[i].axis];
    if (i > 0 && size != length) {
      return InvalidArgument("expected every input to have {} along its axis, found shape {}",
                             length, tensors[i].shape());
    }
    length = size;
  }
  return length;
}

// Scans the first `steps` slices, or all of them.
Result<Values> RunScan(Activation& run, ScanLayout layout, Values operands,
                       std::optional<int64_t> steps = {}) {
  const size_t states = layout.state_count;
  TENON_TRY(const int64_t length, CommonLength(std::span(operands).subspan(states), layout.inputs));
  if (steps && (*steps < 1 || *steps > length)) {
    return InvalidArgument("input \"sequence_lens\": expected 1 to {}, found {}", length, *steps);
  }
  const int64_t count = steps.value_or(length);
  for (size_t k = states; k < operands.size(); ++k) {
    TENON_TRY(operands[k],
              ReadyToSlice(run.streams(), operands[k], layout.inputs[k - states].axis));
  }
  Values inputs = operands;
  std::vector<Values> scanned(layout.outputs.size());
  for (int64_t i = 0; i < count; ++i) {
    for (size_t k = states; k < inputs.size(); ++k) {
      const auto [axis, backwards] = layout.inputs[k - states];
      TENON_TRY(inputs[k], SliceAt(operands[k], axis, backwards ? count - 1 - i : i));
    }
    TENON_TRY(Values outputs, run.Call(inputs).In("iteration {}", i));
    for (size_t k = 0; k < states; ++k) {
      if (!SameShape(outputs[k].shape(), inputs[k].shape())) {
        return InvalidArgument("state {}: expected it to keep shape {}, found {}", k,
                               inputs[k].shape(), outputs[k].shape());
      }
      inputs[k] = std::move(outputs[k]);
    }
    for (size_t k = 0; k < scanned.size(); ++k)
      scanned[k].push_back(std::move(outputs[states + k]));
  }
  inputs.resize(states);
  for (size_t k = 0; k < scanned.size(); ++k) {
    const auto [axis, backwards] = layout.outputs[k];
    if (backwards) std::ranges::reverse(scanned[k]);
    TENON_TRY(Value whole,
              Gather(run.streams(), scanned[k], run.body().outputs[states + k], axis, length)
                  .In("output {}", states + k));
    inputs.push_back(std::move(whole));
  }
  return inputs;
}

Result<Values> RunBatchedScan(Activation& run, const ScanLayout& layout, Values inputs) {
  TENON_TRY(const Value lengths, run.streams().Fetch(inputs[0]));
  const auto operands = std::span(inputs).subspan(1);
  std::vector<ScanLayout::Axis> batch_axes(operands.size());
  TENON_TRY(const int64_t batch, CommonLength(operands, batch_axes));
  if (batch == 0) return InvalidArgument("expected a batch of 1 or more, found an empty one");
  if (!lengths.is_none() && !SameShape(lengths.shape(), Shape{batch})) {
    return InvalidArgument("input \"sequence_lens\": expected shape [{}], found {}", batch,
                           lengths.shape());
  }
  for (Value& operand : operands) {
    TENON_TRY(operand, ReadyToSlice(run.streams(), operand, 0));
  }
  std::vector<Values> results(run.body().outputs.size());
  for (int64_t b = 0; b < batch; ++b) {
    Values member;
    for (const Value& operand : operands) {
      TENON_TRY(member.emplace_back(), SliceAt(operand, 0, b));
    }
    const auto steps = lengths.is_none() ? std::nullopt : std::optional(lengths.data<int64_t>()[b]);
    TENON_TRY(Values outputs, RunScan(run, layout, member, steps));
    for (size_t k = 0; k < results.size(); ++k) results[k].push_back(std::move(outputs[k]));
  }
  Values outputs;
  for (size_t k = 0; k < results.size(); ++k) {
    TENON_TRY(outputs.emplace_back(),
              Gather(run.streams(), results[k], run.body().outputs[k], 0, batch));
  }
  return outputs;
}

Result<Values> RunSequenceMap(Activation& run, const Values& operands) {
  const size_t length = operands[0].items().size();
  for (const Value& operand : operands) {
    if (operand.is_tensor() || operand.items().size() == length) continue;
    return InvalidArgument("expected every sequence to have {} members, found {}", length,
                           operand.items().size());
  }
  std::vector<Values> mapped(run.body().outputs.size());
  for (size_t i = 0; i < length; ++i) {
    Values inputs;
    for (const Value& operand : operands) {
      inputs.push_back(operand.is_tensor() ? operand : operand.items()[i]);
    }
    TENON_TRY(Values outputs, run.Call(inputs).In("member {}", i));
    for (size_t k = 0; k < mapped.size(); ++k) mapped[k].push_back(std::move(outputs[k]));
  }
  Values sequences(mapped.size());
  for (size_t k = 0; k < mapped.size(); ++k) sequences[k] = Value::Sequence(std::move(mapped[k]));
  return sequences;
}

using Operator = ControlFlow::Operator;

Result<Operator> OperatorOf(const Node& node) {
  if (node.op_type == "If") return Operator(RunIf);
  if (node.op_type == "Loop") return Operator(RunLoop);
  if (node.op_type == "SequenceMap") return Operator(RunSequenceMap);
  TENON_TRY(const ScanLayout layout, ReadScanLayout(node));
  return Operator([layout](Activation& run, const Values& inputs) {
    return layout.is_batched ? RunBatchedScan(run, layout, inputs) : RunScan(run, layout, inputs);
  });
}

}  // namespace

Body::Body(std::string attribute, const Graph& graph, Program program, const Execution& execution)
    : name(std::move(attribute)),
      executable(std::make_unique<Executable>(std::move(program), execution)) {
  for (size_t i = 0; i < graph.captures.size(); ++i) {
    if (graph.captures[i] != kNoValue) captures.push_back(i);
  }
  for (const GraphInput& input : graph.inputs) inputs.push_back(graph.values[input.value].type);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    std::optional<Shape>& dims = outputs.emplace_back(graph.values[graph.outputs[i]].type).dims;
    const std::optional<Shape>& declared = graph.declared_output_dims[i];
    if (!dims) dims = declared;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      int64_t& dim = (*dims)[axis];
      if (dim < 0 && declared && declared->size() == dims->size()) dim = (*declared)[axis];
      dim = std::max<int64_t>(dim, 0);
    }
  }
}

Result<std::shared_ptr<const ControlFlow>> ControlFlow::Create(const Node& node,
                                                               std::vector<Body> bodies) {
  auto flow = std::make_shared<ControlFlow>();
  TENON_TRY(flow->operator_, OperatorOf(node));
  flow->bodies_ = std::move(bodies);
  flow->input_count_ = node.inputs.size();
  return flow;
}

Result<Values> ControlFlow::Run(const Values& operands, void*& frame_state, Streams& streams,
                                const RunOptions& options) const {
  if (frame_state == nullptr) frame_state = new Frames(bodies_.size());
  Frames& frames = *static_cast<Frames*>(frame_state);
  for (auto& [frame, idle_runs] : frames) {
    if (frame == nullptr || ++idle_runs <= Frame::kMostIdleRuns) continue;
    TENON_CHECK(streams.Drain());  // Its work may still be queued.
    frame.reset();
  }
  const auto inputs = std::span(operands).first(input_count_);
  Activation run(bodies_, frames, std::span(operands).subspan(input_count_), streams, options);
  return operator_(run, {inputs.begin(), inputs.end()});
}

void ControlFlow::ReleaseFrameState(void* frame_state) { delete static_cast<Frames*>(frame_state); }

}  // namespace tenon::core
