// Sequences and optionals. Members pass from one sequence to the next without being copied.
#include <algorithm>

#include "cpu/ops/families.h"
#include "cpu/ops/walk.h"
#include "kit/late.h"

namespace tenon::cpu {
namespace {

using Members = std::span<const TenonValue* const>;

Members MembersOf(Tensor sequence) { return {sequence.raw()->items, sequence.raw()->item_count}; }

Status SetSequence(RunContext& run, Members members) {
  return run.SetOutput(0, {.struct_size = sizeof(TenonValue),
                           .kind = TENON_KIND_SEQUENCE,
                           .item_count = members.size(),
                           .items = members.data()});
}

template <Status (*kRun)(RunContext&)>
Status LowerLate(Lowering& op) {
  return kit::EmitLate(op, kRun);
}

// An index from 0 to `last` in a sequence of `length`. A position that is left out means `last`.
Result<int64_t> ReadPosition(Tensor position, int64_t length, int64_t last) {
  if (last < 0) return InvalidArgument("input \"input_sequence\": expected members, found none");
  if (!position) return last;
  TENON_CHECK(kit::ExpectOneElement("position", position));
  const int64_t index = position.type() == ElementType::kInt64 ? *position.data<int64_t>()
                                                               : *position.data<int32_t>();
  if (index < -length || index > last) {
    return InvalidArgument("input \"position\": expected {} to {}, found {}", -length, last, index);
  }
  return index < 0 ? index + length : index;
}

Status RunConstruct(RunContext& run) {
  std::vector<const TenonValue*> members(run.input_count());
  for (size_t i = 0; i < members.size(); ++i) members[i] = run.input(i).raw();
  return SetSequence(run, members);
}

Status LowerConstruct(Lowering& op) {
  TENON_CHECK(op.ExpectEveryInput());
  return kit::EmitLate(op, RunConstruct);
}

Status RunAt(RunContext& run) {
  const Members members = MembersOf(run.input(0));
  const int64_t length = std::ssize(members);
  TENON_TRY(const int64_t index, ReadPosition(run.input(1), length, length - 1));
  return run.SetOutput(0, *members[index]);
}

Status RunInsert(RunContext& run) {
  const Members old = MembersOf(run.input(0));
  TENON_TRY(const int64_t index, ReadPosition(run.input(2), std::ssize(old), std::ssize(old)));
  std::vector members(old.begin(), old.end());
  members.insert(members.begin() + index, run.input(1).raw());
  return SetSequence(run, members);
}

Status RunErase(RunContext& run) {
  const Members old = MembersOf(run.input(0));
  TENON_TRY(const int64_t index, ReadPosition(run.input(1), std::ssize(old), std::ssize(old) - 1));
  std::vector members(old.begin(), old.end());
  members.erase(members.begin() + index);
  return SetSequence(run, members);
}

Result<Task> PrepareLength(PrepareContext& context) {
  context.SetOutputShape(0, {});
  return
      [](RunContext& run) { *run.output(0).data<int64_t>() = std::ssize(MembersOf(run.input(0))); };
}

// The sizes of the parts of an axis: those that are listed, or else `each` but for the last.
struct Parts {
  Shape listed;
  int64_t each = 0;
  int64_t count = 0;
};

Result<Parts> PartsOf(Tensor split, int64_t size) {
  TENON_TRY(const Shape sizes, kit::ReadInts(split, "split"));
  if (split && split.rank() == 1) {
    int64_t left = size;
    for (const int64_t part : sizes) left = part < 0 || part > left ? -1 : left - part;
    if (left == 0) return Parts{.listed = sizes, .count = std::ssize(sizes)};
    return InvalidArgument("input \"split\": expected sizes that add up to {}, found {}", size,
                           sizes);
  }
  const int64_t part = split ? sizes[0] : 1;
  if (part < 1) return InvalidArgument("input \"split\": expected 1 or more, found {}", part);
  return Parts{.each = part, .count = size / part + (size % part != 0 ? 1 : 0)};
}

template <class T>
Result<T*> TemporaryArray(RunContext& run, int64_t count) {
  TENON_TRY(void* const memory, run.AllocateTemporary(count * sizeof(T)));
  return static_cast<T*>(memory);
}

Status RunSplit(RunContext& run, int64_t given_axis, bool keep_axis) {
  const Tensor input = run.input(0);
  TENON_TRY(const int64_t axis, kit::NormalizeAxis(given_axis, input.rank()));
  const auto [outer, size, inner] = kit::SplitAtAxis(input.shape(), axis);
  TENON_TRY(const Parts parts, PartsOf(run.input(1), size));

  // The host copies each part, so a part that is one stretch of the input needs no copy here.
  const bool regroup = outer > 1 && input.element_count() > 0;
  const void* elements = input.data();
  void* regrouped = nullptr;
  if (regroup) {
    TENON_TRY(elements = regrouped, run.AllocateTemporary(input.byte_size()));
  }
  // An empty input may have any number of parts, so these must count against the memory limit.
  const int64_t rank = input.rank() - (keep_axis ? 0 : 1);
  TENON_TRY(auto* const tensors, TemporaryArray<TenonValue>(run, parts.count));
  TENON_TRY(auto* const members, TemporaryArray<const TenonValue*>(run, parts.count));
  TENON_TRY(auto* const dims, TemporaryArray<int64_t>(run, parts.count * rank));
  Shape shape = ToShape(input.shape());
  if (!keep_axis) shape.erase(shape.begin() + axis);
  const auto bits = static_cast<int64_t>(BitsOf(input.type()));
  for (int64_t i = 0, start = 0; i < parts.count; ++i) {
    const int64_t part = parts.each > 0 ? std::min(parts.each, size - start) : parts.listed[i];
    const int64_t offset = outer * start * inner;
    const int64_t length = part * inner;
    for (int64_t row = 0; regroup && row < outer; ++row) {
      CopyElements(bits, input.data(), (row * size + start) * inner, 1, regrouped,
                   offset + row * length, 1, length);
    }
    if (keep_axis) shape[axis] = part;
    std::ranges::copy(shape, dims + i * rank);
    tensors[i] =
        plugin::DescribeTensor(input.type(), Dims(dims + i * rank, rank),
                               static_cast<const char*>(elements) + ByteSize(input.type(), offset));
    members[i] = &tensors[i];
    start += part;
  }
  return SetSequence(run, Members(members, parts.count));
}

Status LowerSplit(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", 0));
  TENON_TRY(const bool keep_dims, op.attributes().Bool("keepdims", true));
  const bool keep_axis = keep_dims || op.input(1) != nullptr;
  return kit::EmitLate(op, [=](RunContext& run) { return RunSplit(run, axis, keep_axis); });
}

Result<Shape> JoinedShape(Members members, int64_t axis, bool new_axis) {
  const Dims first = Tensor(members[0]).shape();
  int64_t total = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    const Dims dims = Tensor(members[i]).shape();
    bool fits = dims.size() == first.size();
    for (int64_t k = 0; fits && k < std::ssize(dims); ++k) {
      fits = dims[k] == first[k] || (!new_axis && k == axis);
    }
    if (!fits) {
      return InvalidArgument("member {}: expected a shape that joins {} on axis {}, found {}", i,
                             first, axis, dims);
    }
    total = std::min(total + (new_axis ? 1 : dims[axis]), kMaxElements + 1);
  }
  Shape shape = ToShape(first);
  if (new_axis) shape.insert(shape.begin() + axis, 1);
  shape[axis] = total;
  return shape;
}

Status RunConcat(RunContext& run, int64_t given_axis, bool new_axis) {
  const Members members = MembersOf(run.input(0));
  if (members.empty()) {
    return InvalidArgument("input \"input_sequence\": expected members, found none");
  }
  const int64_t rank = Tensor(members[0]).rank() + (new_axis ? 1 : 0);
  TENON_TRY(const int64_t axis, kit::NormalizeAxis(given_axis, rank));
  TENON_TRY(const Shape shape, JoinedShape(members, axis, new_axis));
  TENON_TRY(const plugin::OutputTensor output, run.AllocateOutput(0, shape));
  if (output.element_count() == 0) return {};
  const auto bits = static_cast<int64_t>(BitsOf(output.type()));
  const int64_t rows = ElementCount(Dims(shape).first(axis));
  const int64_t row_length = output.element_count() / rows;
  int64_t start = 0;
  for (const TenonValue* member : members) {
    const int64_t length = Tensor(member).element_count() / rows;
    for (int64_t row = 0; row < rows && length > 0; ++row) {
      CopyElements(bits, member->data, row * length, 1, output.data(), row * row_length + start, 1,
                   length);
    }
    start += length;
  }
  return {};
}

Status LowerConcat(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis"));
  TENON_TRY(const bool new_axis, op.attributes().Bool("new_axis", false));
  return kit::EmitLate(op, [=](RunContext& run) { return RunConcat(run, axis, new_axis); });
}

bool HasElement(Tensor optional) { return optional && optional.raw()->kind != TENON_KIND_OPTIONAL; }

Status RunOptional(RunContext& run) {
  if (run.input(0)) return run.SetOutput(0, *run.input(0).raw());
  return run.SetOutput(0, {.struct_size = sizeof(TenonValue), .kind = TENON_KIND_OPTIONAL});
}

Result<Task> PrepareHasElement(PrepareContext& context) {
  context.SetOutputShape(0, {});
  return [](RunContext& run) { *run.output(0).data<bool>() = HasElement(run.input(0)); };
}

Status RunGetElement(RunContext& run) {
  if (HasElement(run.input(0))) return run.SetOutput(0, *run.input(0).raw());
  return InvalidArgument("input \"input\": expected an element, found an empty optional");
}

}  // namespace

void AddSequences(OpTable& ops) {
  constexpr kit::TypeSet kTypes = kit::kWholeBytes.OrContainers();
  ops.Add("SequenceEmpty", Since{11}, kTypes, LowerConstruct);
  ops.Add("SequenceConstruct", Since{11}, kTypes, LowerConstruct);
  ops.Add("SequenceAt", Since{11}, kTypes, LowerLate<RunAt>);
  ops.Add("SequenceInsert", Since{11}, kTypes, LowerLate<RunInsert>);
  ops.Add("SequenceErase", Since{11}, kTypes, LowerLate<RunErase>);
  ops.Add("SequenceLength", Since{11}, kTypes, kit::LowerTo(PrepareLength));
  ops.Add("SplitToSequence", Since{11}, kTypes, LowerSplit);
  ops.Add("ConcatFromSequence", Since{11}, kTypes, LowerConcat);
  ops.Add("Optional", Since{15}, kTypes, LowerLate<RunOptional>);
  ops.Add("OptionalHasElement", Since{15}, kTypes, kit::LowerTo(PrepareHasElement));
  ops.Add("OptionalGetElement", Since{15}, kTypes, LowerLate<RunGetElement>);
}

}  // namespace tenon::cpu
