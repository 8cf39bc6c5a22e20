// Rules about other inputs than a case's own.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "check/protobuf.h"
#include "check/rules.h"
#include "error.h"
#include "text.h"

namespace tenon::cli::check {
namespace {

// Zero unless it has elements, each of a whole number of bytes.
size_t ElementSize(const Array& array) { return array.bytes.empty() ? 0 : BitsOf(array.type) / 8; }

// Repeats or drops slices, which keeps indices, boxes and the like valid.
Array Resized(const Array& array, size_t axis, int64_t size) {
  const int64_t old_size = array.shape[axis];
  const size_t slice = ElementSize(array) * ElementCount(Dims(array.shape).subspan(axis + 1));
  Array resized{array.type, array.shape};
  resized.shape[axis] = size;
  for (size_t start = 0; start < array.bytes.size(); start += slice * old_size) {
    for (int64_t i = 0; i < size; ++i) {
      resized.bytes.append(array.bytes, start + i % old_size * slice, slice);
    }
  }
  return resized;
}

std::string ShapesText(const Feeds& feeds) {
  std::vector<std::string> shapes;
  for (const NamedArray& input : feeds) shapes.push_back(Describe(input.array));
  return Join(shapes);
}

bool HasWindows(const Exercise& exercise) {
  return std::ranges::any_of(exercise.operators, [](const std::string& op) {
    return op.ends_with("Pool") || op.find("Conv") != std::string::npos;
  });
}

bool HasNan(const NamedArray& output) {
  const Array& array = output.array;
  if (!array.is_tensor() || KindOf(array.type) != Kind::kFloat) return false;
  for (int64_t i = 0, length = array.length(); i < length; ++i) {
    if (std::isnan(array.Get(i))) return true;
  }
  return false;
}

using Resizing = int64_t (*)(int64_t size);

// A case whose inputs may have any sizes, on the provider and on the reference.
class FreeSizes {
 public:
  FreeSizes(const Subject& subject, const Exercise& exercise) {
    Verdict verdict = Judge([&] { Open(subject, exercise); });
    if (verdict.grade == Grade::kRefused && !exercise.weights.empty()) {
      verdict = Judge([&] { Open(subject, exercise.WithConstantWeights()); });
    }
    if (verdict.grade != Grade::kPassed)
      Conclude(verdict.grade, "with free sizes: " + verdict.detail);
    if (IsFailure(Judge([&] { reference_ = subject.OpenReference(exercise_); }).grade)) {
      Conclude(Grade::kSkipped, fmt::format("{} cannot run it", kReference));
    }
    During("with free sizes", [&] { ExpectRight(*session_, exercise_); });
  }

  // Each has one axis of an input resized: alone, or with the other inputs' axes that match it.
  std::vector<Feeds> Variants(Resizing resize) const {
    std::vector<Feeds> variants;
    const Feeds& inputs = exercise_.data().inputs;
    for (const size_t input : free_) {
      const Shape& shape = inputs[input].array.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        // ONNX does not say what a window makes of an image with no pixels.
        if (axis >= 2 && resize(shape[axis]) == 0 && HasWindows(exercise_)) continue;
        Feeds feeds = inputs;
        feeds[input].array = Resized(inputs[input].array, axis, resize(shape[axis]));
        variants.push_back(feeds);
        if (input == free_[0] && Follow(feeds, axis)) variants.push_back(feeds);
      }
    }
    return variants;
  }

  // Nothing if the inputs do not fit each other.
  std::optional<std::vector<NamedArray>> RightAnswer(const Feeds& feeds) const {
    try {
      return Evaluate(*reference_, feeds);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void ExpectSameAsReference(std::initializer_list<Resizing> resizings) const {
    bool tried = false;
    for (const Resizing resize : resizings) {
      for (const Feeds& feeds : Variants(resize)) {
        const std::optional<std::vector<NamedArray>> answer = RightAnswer(feeds);
        // A NaN marks what ONNX leaves undefined, such as the mean of nothing.
        if (!answer || std::ranges::any_of(*answer, HasNan)) continue;
        During("for " + ShapesText(feeds),
               [&] { ExpectClose(Evaluate(*session_, feeds), *answer, ToleranceFor(*answer)); });
        tried = true;
      }
    }
    if (!tried) Conclude(Grade::kSkipped, "no such shapes fit");
    During("back at the first shapes", [&] { ExpectRight(*session_, exercise_); });
  }

  void ExpectErrors(Resizing resize) const {
    bool tried = false;
    for (const Feeds& feeds : Variants(resize)) {
      if (RightAnswer(feeds)) continue;
      if (!IsFailure(Judge([&] { Evaluate(*session_, feeds); }).grade)) {
        Conclude(Grade::kWrong,
                 fmt::format("no error for {}, which do not fit", ShapesText(feeds)));
      }
      During("after the error for " + ShapesText(feeds),
             [&] { ExpectRight(*session_, exercise_); });
      tried = true;
    }
    if (!tried) Conclude(Grade::kSkipped, "all shapes fit");
  }

 private:
  // Integers of another type than the first input's are axes, shapes or indices, and stay as is.
  void Open(const Subject& subject, const Exercise& exercise) {
    constexpr size_t kMostInputs = 5;
    const Feeds& inputs = exercise.data().inputs;
    std::vector<std::string> names;
    free_.clear();
    for (size_t i = 0; i < std::min(inputs.size(), kMostInputs); ++i) {
      const Array& array = inputs[i].array;
      const bool is_data = !IsIntegral(array.type) || array.type == inputs[0].array.type;
      if (ElementSize(array) == 0 || array.shape.empty() || !is_data) continue;
      free_.push_back(i);
      names.push_back(inputs[i].name);
    }
    if (free_.empty()) Conclude(Grade::kSkipped, "no input has an axis to change");
    exercise_ = exercise;
    exercise_.model = WithFreeSizes(exercise.model, names);
    session_ = subject.OpenOwn(exercise_);
  }

  // Resizes what had the size of the first free input's `axis`, at the same place from either end.
  bool Follow(Feeds& feeds, size_t axis) const {
    const Shape& old_shape = exercise_.data().inputs[free_[0]].array.shape;
    bool any = false;
    for (const size_t input : std::span(free_).subspan(1)) {
      Array& array = feeds[input].array;
      for (const size_t match : {axis + array.shape.size() - old_shape.size(), axis}) {
        if (match >= array.shape.size() || array.shape[match] != old_shape[axis]) continue;
        array = Resized(array, match, feeds[free_[0]].array.shape[axis]);
        any = true;
        break;
      }
    }
    return any;
  }

  // Nobody chose these inputs so that no sum nearly cancels.
  Tolerance ToleranceFor(std::span<const NamedArray> outputs) const {
    Tolerance tolerance = exercise_.tolerance;
    tolerance.scaled = true;
    for (const NamedArray& output : outputs) {
      const Tolerance usual = DefaultTolerance(InnermostType(output.array));
      tolerance.relative = std::max(tolerance.relative, usual.relative);
      tolerance.absolute = std::max(tolerance.absolute, usual.absolute);
    }
    return tolerance;
  }

  Exercise exercise_;
  std::vector<size_t> free_;  // Indices of inputs.
  std::optional<Session> session_;
  std::optional<Session> reference_;
};

}  // namespace

Feeds Rotated(const Feeds& feeds, int64_t places) {
  Feeds rotated = feeds;
  if (feeds.empty() || ElementSize(feeds[0].array) == 0) return rotated;
  std::string& bytes = rotated[0].array.bytes;
  const size_t shift = places * ElementSize(feeds[0].array) % bytes.size();
  bytes = bytes.substr(shift) + bytes.substr(0, shift);
  return rotated;
}

// For a provider that remembers an input's address or content, as a captured graph does.
void CheckNewValues(const Subject& subject, const Exercise& exercise) {
  const DataSet& data = exercise.data();
  const Feeds changed = Rotated(data.inputs, 1);
  if (changed.empty() || changed[0].array.bytes == data.inputs[0].array.bytes) {
    Conclude(Grade::kSkipped, "its first input has no elements to exchange");
  }
  const Session session = subject.OpenOwn(exercise);
  std::vector<NamedValue> inputs = ToValues(changed);
  if (IsFailure(Judge([&] { session.Run(inputs); }).grade)) {
    Conclude(Grade::kSkipped, "its first input is not valid in another order");
  }
  // A provider may wait for a run to come again before it records it.
  for (int i = 0; i < 3; ++i) session.Run(inputs);
  During("with other values at another address", [&] { ExpectRight(session, exercise); });
  session.Run(inputs);
  const std::string& bytes = data.inputs[0].array.bytes;
  std::memcpy(inputs[0].value.data(), bytes.data(), bytes.size());
  During("with other values at the same address", [&] {
    ExpectClose(ToArrays(session, session.Run(inputs)), data.outputs, exercise.tolerance);
  });
}

void CheckChangingShapes(const Subject& subject, const Exercise& exercise) {
  FreeSizes(subject, exercise)
      .ExpectSameAsReference(
          {[](int64_t size) { return 2 * size + 1; }, [](int64_t size) { return (size + 1) / 2; }});
}

void CheckEmptyTensors(const Subject& subject, const Exercise& exercise) {
  FreeSizes(subject, exercise).ExpectSameAsReference({[](int64_t) { return int64_t{0}; }});
}

void CheckBadShapes(const Subject& subject, const Exercise& exercise) {
  FreeSizes(subject, exercise).ExpectErrors([](int64_t size) { return size + 1; });
}

}  // namespace tenon::cli::check
