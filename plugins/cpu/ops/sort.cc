// TopK and Unique. Numbers of every type are compared as unsigned keys, in an order in which minus
// zero equals zero, and all NaNs are equal and larger than infinity.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "cpu/ops/families.h"
#include "cpu/ops/numbers.h"
#include "cpu/ops/scratch.h"
#include "cpu/ops/walk.h"
#include "kit/reduction.h"

namespace tenon::cpu {
namespace {

using plugin::OutputTensor;

// Writes the keys of `count` numbers that lie `step` apart.
using KeyRow = void (*)(const void* numbers, int64_t step, int64_t count, uint64_t* keys);

template <class T>
void IntegerKeys(const void* numbers, int64_t step, int64_t count, uint64_t* keys) {
  constexpr uint64_t kShift = std::is_signed_v<T> ? uint64_t{1} << 63 : 0;
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = static_cast<uint64_t>(Load<T>(numbers, i * step)) + kShift;
  }
}

template <class Bits, Bits kInfinity>
void FloatKeys(const void* numbers, int64_t step, int64_t count, uint64_t* keys) {
  constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(Bits) - 1);
  for (int64_t i = 0; i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, static_cast<const Bits*>(numbers) + i * step, sizeof bits);
    const uint64_t magnitude = bits & (kSign - 1);
    const uint64_t negative = 0 - bits / kSign;  // All ones or none, since a branch would miss.
    keys[i] = magnitude > kInfinity ? UINT64_MAX : kSign + ((magnitude ^ negative) - negative);
  }
}

// A complex number has a key for each of its parts.
Result<KeyRow> KeyRowFor(ElementType type) {
  using enum ElementType;
  if (type == kFloat16) return &FloatKeys<uint16_t, 0x7C00>;
  if (type == kBfloat16) return &FloatKeys<uint16_t, 0x7F80>;
  if (type == kFloat32 || type == kComplex64) return &FloatKeys<uint32_t, 0x7F800000>;
  if (type == kFloat64 || type == kComplex128) return &FloatKeys<uint64_t, uint64_t{0x7FF} << 52>;
  return kit::ForType<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                      uint64_t>(type, []<class T>() { return &IntegerKeys<T>; });
}

// ---- TopK ----

// The lesser is the better.
struct Candidate {
  uint64_t key;
  int64_t index;
  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

struct TopK {
  static constexpr int64_t kChunk = 256;

  KeyRow keys_of;
  bool largest;
  int64_t k;
  kit::AxisSplit x;

  int64_t capacity() const { return std::min(x.size, 2 * k + kChunk); }

  // Leaves the best k of a line at the start of `best`, in order. Whenever `best` fills up it is
  // cut back to k, and from then on only what beats the last of those is let in.
  void Select(const char* line, int64_t element_size, Candidate* best) const {
    const uint64_t flip = largest ? UINT64_MAX : 0;
    const int64_t room = capacity();
    Candidate bar{UINT64_MAX, INT64_MAX};
    int64_t count = 0;
    for (int64_t first = 0; first < x.size; first += kChunk) {
      uint64_t keys[kChunk];
      const int64_t length = std::min(kChunk, x.size - first);
      keys_of(line + first * x.inner * element_size, x.inner, length, keys);
      for (int64_t i = 0; i < length; ++i) {
        const Candidate candidate{keys[i] ^ flip, first + i};
        if (bar < candidate) continue;
        if (count == room) {
          std::nth_element(best, best + k - 1, best + count);
          bar = best[k - 1];
          count = k;
        }
        best[count++] = candidate;
      }
    }
    std::nth_element(best, best + k, best + count);
    std::sort(best, best + k);
  }

  void RunLine(const RunContext& run, int64_t line, Candidate* best) const {
    const auto size = static_cast<int64_t>(ByteSize(run.input(0).type(), 1));
    const int64_t outer = line / x.inner;
    const char* const from =
        run.input(0).data<char>() + (outer * x.size * x.inner + line % x.inner) * size;
    Select(from, size, best);
    const OutputTensor values = run.output(0);
    const OutputTensor indices = run.output(1);
    for (int64_t i = 0; i < k; ++i) {
      const int64_t to = (outer * k + i) * x.inner + line % x.inner;
      if (values) CopyElements(8 * size, from, best[i].index * x.inner, 1, values.data(), to, 1, 1);
      if (indices) indices.data<int64_t>()[to] = best[i].index;
    }
  }
};

// The result is sorted even where attribute "sorted" does not ask for it.
Status LowerTopK(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis", -1));
  TENON_TRY(const bool largest, op.attributes().Bool("largest", true));
  TENON_TRY(const KeyRow keys_of, KeyRowFor(op.input(0)->type));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::TopKPlace place, kit::PrepareTopK(context, given));
    const TopK top{keys_of, largest, place.k, place.x};
    if (top.x.outer * top.k * top.x.inner == 0) return Task();
    TENON_CHECK(kit::CountElements(Shape{context.thread_count(), top.capacity()}).status());
    const ScratchLayout scratch(context, 0, top.capacity() * sizeof(Candidate));
    return [=](RunContext& run) {
      return scratch.ForEach(run, top.x.outer * top.x.inner, 4096 / top.x.size,
                             [&](int64_t line, void* memory) {
                               top.RunLine(run, line, static_cast<Candidate*>(memory));
                             });
    };
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

// ---- Unique ----

int64_t KeysPerElement(ElementType type) {
  if (type == ElementType::kString) return 0;
  return type == ElementType::kComplex64 || type == ElementType::kComplex128 ? 2 : 1;
}

// Orders the slices of a tensor along an axis, as a dictionary would.
struct SliceOrder {
  kit::AxisSplit split;  // Counts keys or strings.
  const uint64_t* keys;
  const TenonString* strings;  // In place of keys, if not null.

  std::strong_ordering Compare(int64_t a, int64_t b) const {
    for (int64_t outer = 0; outer < split.outer && split.inner > 0; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        const int64_t i = (outer * split.size + a) * split.inner + inner;
        const int64_t j = i + (b - a) * split.inner;
        const auto order = strings != nullptr ? Text(i) <=> Text(j) : keys[i] <=> keys[j];
        if (order != 0) return order;
      }
    }
    return std::strong_ordering::equal;
  }

  std::string_view Text(int64_t i) const { return {strings[i].data, strings[i].size}; }
};

struct Unique {
  // Slices that are equal: a stretch of the sorted positions, whose first is the lowest.
  struct Group {
    const int64_t* positions;
    int64_t count;
  };

  KeyRow keys_of;  // Null for strings.
  bool sorted;
  Shape shape;  // The input's, flattened if there is no axis.
  int64_t axis;

  // Room for the keys, then the positions, then the groups.
  size_t ScratchSize(ElementType type) const {
    return ElementCount(shape) * KeysPerElement(type) * sizeof(uint64_t) +
           shape[axis] * (sizeof(int64_t) + sizeof(Group));
  }

  std::span<Group> FindGroups(const RunContext& run) const {
    const Tensor x = run.input(0);
    const int64_t size = shape[axis];
    const int64_t key_count = x.element_count() * KeysPerElement(x.type());
    auto* const keys = run.scratch<uint64_t>();
    auto* const positions = run.scratch<int64_t>() + key_count;
    auto* const groups = reinterpret_cast<Group*>(positions + size);
    SliceOrder order{kit::SplitAtAxis(shape, axis), keys, nullptr};
    if (keys_of != nullptr) {
      keys_of(x.data(), 1, key_count, keys);
      order.split.inner *= KeysPerElement(x.type());
    } else {
      order.strings = x.data<TenonString>();
    }
    std::iota(positions, positions + size, 0);
    std::sort(positions, positions + size, [&](int64_t a, int64_t b) {
      const auto result = order.Compare(a, b);
      return result != 0 ? result < 0 : a < b;
    });
    size_t count = 0;
    for (int64_t i = 0; i < size; ++i) {
      if (i == 0 || order.Compare(positions[i - 1], positions[i]) != 0) {
        groups[count++] = {positions + i, 0};
      }
      ++groups[count - 1].count;
    }
    if (!sorted) {
      std::sort(groups, groups + count,
                [](const Group& a, const Group& b) { return *a.positions < *b.positions; });
    }
    return {groups, count};
  }

  Status Run(const RunContext& run, std::array<bool, 4> wanted) const {
    const std::span<const Group> groups = FindGroups(run);
    const kit::AxisSplit x = kit::SplitAtAxis(shape, axis);
    const int64_t count = std::ssize(groups);
    Shape kept = shape;
    kept[axis] = count;
    const Dims shapes[] = {kept, {&count, 1}, {&x.size, 1}, {&count, 1}};
    OutputTensor outputs[4];
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      TENON_TRY(outputs[i], run.AllocateOutput(i, shapes[i]));
    }
    const auto [y, firsts, inverse, counts] = outputs;
    const auto bits = static_cast<int64_t>(BitsOf(run.input(0).type()));
    for (int64_t i = 0; i < count; ++i) {
      const Group& group = groups[i];
      for (int64_t outer = 0; y && x.inner > 0 && outer < x.outer; ++outer) {
        CopyElements(bits, run.input(0).data(), (outer * x.size + *group.positions) * x.inner, 1,
                     y.data(), (outer * count + i) * x.inner, 1, x.inner);
      }
      if (firsts) firsts.data<int64_t>()[i] = *group.positions;
      for (int64_t j = 0; inverse && j < group.count; ++j) {
        inverse.data<int64_t>()[group.positions[j]] = i;
      }
      if (counts) counts.data<int64_t>()[i] = group.count;
    }
    return {};
  }
};

Status LowerUnique(Lowering& op) {
  const bool flatten = !op.attributes().Has("axis");
  TENON_TRY(const int64_t given, op.attributes().Int("axis", 0));
  TENON_TRY(const bool sorted, op.attributes().Bool("sorted", true));
  KeyRow keys_of = nullptr;
  if (op.input(0)->type != ElementType::kString) {
    TENON_TRY(keys_of, KeyRowFor(op.input(0)->type));
  }
  std::array<bool, 4> wanted{};
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = op.output(i) != nullptr;
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    Unique unique{keys_of, sorted, flatten ? Shape{x.element_count()} : ToShape(x.shape())};
    TENON_TRY(unique.axis, kit::NormalizeAxis(given, std::ssize(unique.shape)));
    context.SetScratchSize(unique.ScratchSize(x.type()));
    return [=](RunContext& run) { return unique.Run(run, wanted); };
  };
  return op.Emit(prepare, {.shapes_from_run = true});
}

}  // namespace

void AddSorts(OpTable& ops) {
  constexpr kit::TypeSet kRealNumbers = kit::kTypes<float, double> | kit::kHalves | kit::kIntegers;
  ops.Add("TopK", Since{1}, kRealNumbers, LowerTopK);
  ops.Add("Unique", Since{11}, kit::kWholeBytes, LowerUnique);
}

}  // namespace tenon::cpu
