// Operators that give their input with some elements replaced. They work in place where the planner
// lets them. Updates are checked first and then applied in order, so the last of several wins.
#include <algorithm>
#include <complex>
#include <cstring>

#include "cpu/ops/any_number.h"
#include "cpu/ops/indices.h"
#include "cpu/ops/numbers.h"
#include "kit/indexing.h"
#include "kit/small_floats.h"

namespace tenon::cpu {
namespace {

using plugin::OutputTensor;

void PrepareToUpdate(PrepareContext& context) {
  context.SetOutputShape(0, context.input(0).shape());
  if (context.input(0).type() != ElementType::kString) context.AllowOverwrite(0, 0);
}

// Makes the first output equal to the first input.
Status StartUpdate(const RunContext& run) {
  const char* const from = run.input(0).data<char>();
  char* const to = run.output(0).data<char>();
  if (from == to) return {};
  return run.pool().ForRanges(
      static_cast<int64_t>(run.input(0).byte_size()), kGrainBytes,
      [&](int64_t begin, int64_t end) { std::memcpy(to + begin, from + begin, end - begin); });
}

// ---- ScatterElements and ScatterND ----

enum class Reduction { kNone, kAdd, kMul, kMax, kMin };

template <class T>
T Reduce(Reduction reduction, T a, T b) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (reduction == Reduction::kMax) return Larger(a, b);
    if (reduction == Reduction::kMin) return Smaller(a, b);
  }
  using Wide = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, T>;
  const Wide result = reduction == Reduction::kAdd ? static_cast<Wide>(a) + static_cast<Wide>(b)
                                                   : static_cast<Wide>(a) * static_cast<Wide>(b);
  return static_cast<T>(result);
}

using ReduceRow = void (*)(Reduction reduction, const void* updates, void* data, int64_t count);

template <class T>
void ReduceNumbers(Reduction reduction, const void* updates, void* data, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(data)[i] = Reduce(reduction, Load<T>(data, i), Load<T>(updates, i));
  }
}

template <float (*kDecode)(uint16_t), uint16_t (*kEncode)(float)>
void ReduceHalves(Reduction reduction, const void* updates, void* data, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<uint16_t*>(data)[i] = kEncode(
        Reduce(reduction, kDecode(Load<uint16_t>(data, i)), kDecode(Load<uint16_t>(updates, i))));
  }
}

// Puts a scatter's third input into its output.
class Updater {
 public:
  static Result<Updater> Parse(const Lowering& op) {
    using enum ElementType;
    const ElementType type = op.input(0)->type;
    Updater updater;
    updater.size_ = static_cast<int64_t>(ByteSize(type, 1));
    TENON_TRY(updater.reduction_,
              kit::ParseChoice<Reduction>(op.attributes(), "reduction",
                                          {"none", "add", "mul", "max", "min"}));
    if (updater.reduction_ == Reduction::kNone) return updater;
    const bool is_complex = type == kComplex64 || type == kComplex128;
    if (type == kString || (is_complex && updater.reduction_ >= Reduction::kMax)) {
      TENON_TRY(const std::string name, op.attributes().String("reduction"));
      return InvalidModel(R"(attribute "reduction": expected one that {} has, found "{}")", type,
                          name);
    }
    TENON_TRY(updater.reduce_, ReduceRowFor(type));
    return updater;
  }

  void Apply(const RunContext& run, int64_t from, int64_t to, int64_t count) const {
    const char* const updates = run.input(2).data<char>() + from * size_;
    char* const data = run.output(0).data<char>() + to * size_;
    if (reduce_ != nullptr) return reduce_(reduction_, updates, data, count);
    CopyElements(8 * size_, updates, 0, 1, data, 0, 1, count);
  }

 private:
  static Result<ReduceRow> ReduceRowFor(ElementType type) {
    using enum ElementType;
    if (type == kFloat16) return &ReduceHalves<kit::Float16ToFloat, kit::FloatToFloat16>;
    if (type == kBfloat16) return &ReduceHalves<kit::Bfloat16ToFloat, kit::FloatToBfloat16>;
    if (type == kComplex64) return &ReduceNumbers<std::complex<float>>;
    if (type == kComplex128) return &ReduceNumbers<std::complex<double>>;
    return kit::ForNumber<bool>(type, []<class T>() { return &ReduceNumbers<T>; });
  }

  int64_t size_ = 0;
  Reduction reduction_ = Reduction::kNone;
  ReduceRow reduce_ = nullptr;
};

Status LowerScatterElements(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", 0));
  TENON_TRY(const Updater updater, Updater::Parse(op));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims shape = context.input(1).shape();
    TENON_TRY(ElementPicks picks, ElementPicks::Make(context.input(0).shape(), shape, axis));
    TENON_CHECK(kit::ExpectShape("updates", context.input(2).shape(), shape));
    PrepareToUpdate(context);
    return [updater, picks = std::move(picks)](RunContext& run) -> Status {
      const Indices indices(run.input(1));
      TENON_CHECK(picks.Check(indices));
      TENON_CHECK(StartUpdate(run));
      picks.ForEach(indices, 0, run.input(1).element_count(),
                    [&](int64_t from, int64_t to) { updater.Apply(run, from, to, 1); });
      return {};
    };
  });
}

Status LowerScatterNd(Lowering& op) {
  TENON_TRY(const Updater updater, Updater::Parse(op));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::Tuples tuples,
              kit::PlaceScatterNd(context.input(0).shape(), context.input(1).shape(),
                                  context.input(2).shape()));
    PrepareToUpdate(context);
    return [updater, total = ElementCount(tuples.picked_shape), block = tuples.block,
            sizes = tuples.sizes](RunContext& run) -> Status {
      const Indices indices(run.input(1));
      TENON_CHECK(indices.Check(sizes));
      TENON_CHECK(StartUpdate(run));
      for (int64_t i = 0; i * block < total; ++i) {
        updater.Apply(run, i * block, indices.TupleAt(i, sizes) * block, block);
      }
      return {};
    };
  });
}

// ---- TensorScatter ----

Status UpdateCache(const RunContext& run, int64_t axis, bool circular) {
  const Tensor update = run.input(1);
  const OutputTensor cache = run.output(0);
  const auto [rows, length, inner] = kit::SplitAtAxis(update.shape(), axis);
  const int64_t capacity = cache.dim(axis);
  const int64_t* const starts = run.input(2).data<int64_t>();
  for (int64_t batch = 0; !circular && starts != nullptr && batch < cache.dim(0); ++batch) {
    if (starts[batch] < 0 || starts[batch] > capacity - length) {
      return InvalidArgument("input \"write_indices\": expected indices from 0 to {}, found {}",
                             capacity - length, starts[batch]);
    }
  }
  TENON_CHECK(StartUpdate(run));
  if (update.element_count() == 0) return {};
  const auto bits = static_cast<int64_t>(BitsOf(cache.type()));
  for (int64_t row = 0; row < rows; ++row) {
    const auto copy = [&, length = length, inner = inner](int64_t from, int64_t to, int64_t count) {
      CopyElements(bits, update.data(), (row * length + from) * inner, 1, cache.data(),
                   (row * capacity + to) * inner, 1, count * inner);
    };
    const int64_t given = starts != nullptr ? starts[row / (rows / cache.dim(0))] : 0;
    const int64_t start = (given % capacity + capacity) % capacity;
    const int64_t before_wrap = std::min(length, capacity - start);
    copy(0, start, before_wrap);
    copy(before_wrap, 0, length - before_wrap);
  }
  return {};
}

Status LowerTensorScatter(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis", -2));
  TENON_TRY(const int mode, kit::IndexOfChoice(op.attributes(), "mode", {"linear", "circular"}));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims cache = context.input(0).shape();
    const Dims update = context.input(1).shape();
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(given, std::ssize(cache)));
    if (axis == 0) {
      return InvalidArgument("attribute \"axis\": expected an axis after the batch, found {}",
                             given);
    }
    TENON_CHECK(kit::ExpectRank("update", update, std::ssize(cache)));
    Shape fitting = ToShape(cache);
    fitting[axis] = std::min(cache[axis], update[axis]);
    TENON_CHECK(kit::ExpectShape("update", update, fitting));
    if (const Tensor starts = context.input(2)) {
      TENON_CHECK(kit::ExpectShape("write_indices", starts.shape(), cache.first(1)));
    }
    PrepareToUpdate(context);
    return [=](RunContext& run) { return UpdateCache(run, axis, mode == 1); };
  });
}

// ---- Trilu ----

Status ClearTriangle(const RunContext& run, bool keep_upper) {
  const OutputTensor y = run.output(0);
  const int64_t rows = y.dim(y.rank() - 2);
  const int64_t columns = y.dim(y.rank() - 1);
  const int64_t diagonal =
      run.input(1) ? std::clamp(*run.input(1).data<int64_t>(), -rows, columns) : 0;
  const auto bits = static_cast<int64_t>(BitsOf(y.type()));
  TENON_CHECK(StartUpdate(run));
  return run.pool().ForRanges(
      y.element_count() / columns, CopyGrain(bits, columns), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const int64_t edge =
              std::clamp<int64_t>(row % rows + diagonal + (keep_upper ? 0 : 1), 0, columns);
          CopyElements(bits, ZeroOf(y.type()), 0, 0, y.data(),
                       row * columns + (keep_upper ? 0 : edge), 1,
                       keep_upper ? edge : columns - edge);
        }
      });
}

Status LowerTrilu(Lowering& op) {
  TENON_TRY(const bool upper, op.attributes().Bool("upper", true));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_CHECK(kit::ExpectRankAtLeast("input", context.input(0).shape(), 2));
    TENON_CHECK(kit::ExpectOneElement("k", context.input(1)));
    PrepareToUpdate(context);
    if (context.input(0).element_count() == 0) return Task();
    return [=](RunContext& run) { return ClearTriangle(run, upper); };
  });
}

}  // namespace

void AddScatters(OpTable& ops) {
  using kit::kWholeBytes;
  ops.Add("Scatter", Since{9}, kWholeBytes, LowerScatterElements);
  ops.Add("ScatterElements", Since{11}, kWholeBytes, LowerScatterElements);
  ops.Add("ScatterND", Since{11}, kWholeBytes, LowerScatterNd);
  ops.Add("TensorScatter", Since{24}, kit::kAnyType, LowerTensorScatter);
  ops.Add("Trilu", Since{14}, kWholeBytes, LowerTrilu);
}

}  // namespace tenon::cpu
