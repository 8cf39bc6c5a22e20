// Rules about the memory of inputs and outputs, on the host and on the provider's device.
#include <algorithm>
#include <optional>

#include "check/rules.h"
#include "error.h"
#include "runtime.h"

namespace tenon::cli::check {
namespace {

constexpr size_t kMargin = 4 * TENON_ALIGNMENT;
// As floats, the first is a NaN, which survives being scaled by zero and added to.
constexpr char kFills[] = {'\xff', 'Z'};

// Memory that a session can use.
struct Place {
  Place(const Session& session, Memory where)
      : memory(std::move(where)), allocator(session, memory) {}

  Memory memory;
  Allocator allocator;
};

std::optional<Place> DeviceOf(const Session& session) {
  for (const auto list : {Memory::OfInputs, Memory::OfOutputs}) {
    for (Memory& memory : list(session)) {
      if (!memory.is_host()) return Place(session, std::move(memory));
    }
  }
  return std::nullopt;
}

Array Download(const Value& tensor) {
  Value copy = Value::Allocate(tensor.element_type(), ToShape(tensor.shape()));
  CopyTensor(SharedEnv(), tensor, copy);
  return ToArray(copy);
}

// A tensor in the middle of a larger buffer.
class Padded {
 public:
  // The margins get `fill`, and so does the tensor if it is an output.
  Padded(const Place& place, const NamedArray& model, bool is_output, char fill, bool aligned)
      : model_(&model),
        start_(kMargin + (aligned ? 0 : (BitsOf(model.array.type) + 7) / 8)),
        initial_(start_ + size() + kMargin, fill) {
    if (!is_output) initial_.replace(start_, size(), model.array.bytes);
    const Array whole{ElementType::kUint8, {std::ssize(initial_)}, initial_};
    buffer_ = place.allocator.Copy(SharedEnv(), ToValue(whole));
    tensor_ =
        place.memory.Borrow(TenonElementTypeFromOnnx(static_cast<int32_t>(model.array.type)),
                            model.array.shape, static_cast<char*>(buffer_.data()) + start_, size());
  }

  const std::string& name() const { return model_->name; }
  Value& tensor() { return tensor_; }
  NamedArray Content() const {
    const std::string bytes = Download(buffer_).bytes.substr(start_, size());
    return {name(), Array{model_->array.type, model_->array.shape, bytes}};
  }

  void ExpectUnchanged() const {
    if (Download(buffer_).bytes == initial_) return;
    Conclude(Grade::kWrong, fmt::format("it wrote to input \"{}\"", name()));
  }

  void ExpectMarginsUnchanged() const {
    const std::string now = Download(buffer_).bytes;
    const size_t end = start_ + size();
    const bool before = now.substr(0, start_) != initial_.substr(0, start_);
    if (!before && now.substr(end) == initial_.substr(end)) return;
    Conclude(Grade::kWrong, fmt::format("it wrote {} of output \"{}\"",
                                        before ? "before the start" : "after the end", name()));
  }

 private:
  size_t size() const { return model_->array.bytes.size(); }

  const NamedArray* model_;
  size_t start_;
  std::string initial_;
  Value buffer_;
  Value tensor_;
};

// The buffers of a run that is over.
struct PaddedRun {
  PaddedRun(const Session& session, const DataSet& data, const Place& input_place,
            const Place& output_place, char fill, bool aligned) {
    IoBinding binding(session);
    for (const NamedArray& input : data.inputs) {
      inputs.emplace_back(input_place, input, /*is_output=*/false, fill, aligned);
      binding.BindInput(input.name, inputs.back().tensor());
    }
    for (const NamedArray& output : data.outputs) {
      outputs.emplace_back(output_place, output, /*is_output=*/true, fill, aligned);
      binding.BindOutput(output.name, outputs.back().tensor());
    }
    binding.Run();
  }

  void ExpectRight(const Exercise& exercise) const {
    std::vector<NamedArray> arrays(outputs.size());
    std::ranges::transform(outputs, arrays.begin(), &Padded::Content);
    ExpectClose(arrays, exercise.data().outputs, exercise.tolerance);
  }

  std::vector<Padded> inputs;
  std::vector<Padded> outputs;
};

void SkipUnlessNumeric(const DataSet& data) {
  const auto is_numeric = [](const NamedArray& value) {
    return value.array.is_tensor() && value.array.type != ElementType::kString;
  };
  if (!std::ranges::all_of(data.inputs, is_numeric) ||
      !std::ranges::all_of(data.outputs, is_numeric)) {
    Conclude(Grade::kSkipped, "it has strings or containers");
  }
}

// Runs with each fill, in each memory that the provider can use.
void InspectRuns(const Subject& subject, const Exercise& exercise, bool aligned,
                 const std::function<void(const PaddedRun&)>& inspect) {
  SkipUnlessNumeric(exercise.data());
  const Session session = subject.OpenOwn(exercise);
  const auto run_in = [&](const Place& place) {
    for (const char fill : kFills) {
      inspect(PaddedRun(session, exercise.data(), place, place, fill, aligned));
    }
  };
  run_in(Place(session, Memory()));
  if (const std::optional<Place> device = DeviceOf(session)) {
    During("on the device", [&] { run_in(*device); });
  }
}

}  // namespace

void CheckInputsUnchanged(const Subject& subject, const Exercise& exercise) {
  InspectRuns(subject, exercise, /*aligned=*/true, [](const PaddedRun& run) {
    for (const Padded& input : run.inputs) input.ExpectUnchanged();
  });
}

void CheckOutputsWritten(const Subject& subject, const Exercise& exercise) {
  InspectRuns(subject, exercise, /*aligned=*/true,
              [&](const PaddedRun& run) { run.ExpectRight(exercise); });
}

void CheckOutputBounds(const Subject& subject, const Exercise& exercise) {
  InspectRuns(subject, exercise, /*aligned=*/true, [](const PaddedRun& run) {
    for (const Padded& output : run.outputs) output.ExpectMarginsUnchanged();
  });
}

void CheckUnaligned(const Subject& subject, const Exercise& exercise) {
  InspectRuns(subject, exercise, /*aligned=*/false, [&](const PaddedRun& run) {
    run.ExpectRight(exercise);
    for (const Padded& output : run.outputs) output.ExpectMarginsUnchanged();
  });
}

void CheckDeviceTensors(const Subject& subject, const Exercise& exercise) {
  const DataSet& data = exercise.data();
  SkipUnlessNumeric(data);
  std::optional<Session> session = subject.OpenOwn(exercise);
  const std::optional<Place> device = DeviceOf(*session);
  if (!device) Conclude(Grade::kSkipped, "its inputs and outputs are in host memory");
  const Place host(*session, Memory());
  const auto run = [&](const Place& inputs, const Place& outputs) {
    PaddedRun(*session, data, inputs, outputs, kFills[0], /*aligned=*/true).ExpectRight(exercise);
  };
  During("with inputs on the device", [&] { run(*device, host); });
  During("with outputs on the device", [&] { run(host, *device); });

  std::vector<Value> outputs;
  During("with outputs that the session makes on the device", [&] {
    IoBinding binding(*session);
    for (const auto& [name, value] : ToValues(data.inputs)) {
      binding.BindInput(name, device->allocator.Copy(SharedEnv(), value));
    }
    for (const NamedArray& output : data.outputs) binding.BindOutput(output.name, device->memory);
    outputs = binding.Run();
  });
  session.reset();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto expect_right = [&](const NamedArray& found) {
      ExpectClose({&found, 1}, {&data.outputs[i], 1}, exercise.tolerance);
    };
    During("after the session was released", [&] { expect_right({"", Download(outputs[i])}); });
    During("after a copy on the device", [&] {
      Padded copy(*device, data.outputs[i], /*is_output=*/true, kFills[0], /*aligned=*/false);
      CopyTensor(SharedEnv(), outputs[i], copy.tensor());
      expect_right(copy.Content());
    });
  }
}

}  // namespace tenon::cli::check
