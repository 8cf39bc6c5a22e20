// Einsum, as a series of stacked matrix products of two operands each. An operand is copied only
// where its strides do not already make it a stack of matrices.
#include "kit/einsum.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/gemm.h"
#include "cpu/ops/any_number.h"
#include "cpu/ops/families.h"
#include "cpu/ops/numbers.h"
#include "cpu/ops/scratch.h"
#include "cpu/ops/walk.h"

namespace tenon::cpu {
namespace {

using kit::Labels;

// Where an operand's elements are.
struct Place {
  enum Kind { kInput, kScratch, kOutput } kind;
  int64_t at = 0;  // The input's number, or the offset in bytes.

  bool operator==(const Place&) const = default;
  void* In(const RunContext& run) const {
    if (kind == kInput) return const_cast<void*>(run.input(at).data());
    return kind == kScratch ? run.scratch<char>() + at : run.output(0).data();
  }
};

struct Operand {
  Place place;
  Labels labels;  // Distinct, and none of size 1.
  Shape strides;  // For every label there is; zero for those that the operand does not vary along.

  bool Has(int64_t label) const { return std::ranges::find(labels, label) != labels.end(); }
  Shape StridesOf(const Labels& some) const {
    Shape picked;
    for (const int64_t label : some) picked.push_back(strides[label]);
    return picked;
  }
};

struct Copy {
  Place from;
  Place to;
  StridedCopy copy;
};

// A stack of matrices whose rows run along the summed labels.
struct Factor {
  Place place;
  Shape stack_strides;
  int64_t row_stride = 0;
  int64_t depth_stride = 1;
  std::optional<Copy> gather;  // Fills `place` first.
};

// result[s, i, j] is the sum over k of left[s, i, k] * right[s, j, k]. It is dense.
struct Product {
  Shape stack;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool on_gemm;
  bool is_packed;  // The right factor is the weights that were packed at load.
  Factor left;
  Factor right;
  Place result;
};

struct Plan {
  std::vector<Product> products;
  std::optional<Copy> finish;
  std::optional<Place> one;  // For a 1, whose product with an operand sums it.
  int64_t scratch_size = 0;
};

Labels Joined(Labels first, const Labels& second, const Labels& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// For inputs that all have elements.
class Planner {
 public:
  // With `packed_right`, the second of two inputs has been packed. The first is then expanded
  // wherever it is broadcast to the second, so that the roles of the second's labels never change.
  Planner(ElementType type, const kit::EinsumAxes& axes, bool packed_right)
      : type_(type), axes_(axes), packed_right_(packed_right) {}

  Result<Plan> Make(std::span<const Dims> shapes) && {
    std::erase_if(output_, [&](int64_t label) { return axes_.sizes[label] == 1; });
    for (const int64_t label : output_) ++uses_[label];
    std::vector<Operand> operands;
    operands.reserve(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) operands.push_back(ReadInput(i, shapes[i]));
    for (const int64_t label : packed_right_ ? axes_.inputs[0] : Labels()) {
      if (operands[1].Has(label)) AddLabel(operands[0], label);
    }
    for (Operand& operand : operands) {
      TENON_TRY(operand, SumOwnLabels(operand));
    }
    while (operands.size() > 1) {
      const auto [i, j] = ChoosePair(operands);
      TENON_TRY(operands[i], Multiply(operands[i], operands[j]));
      operands.erase(operands.begin() + j);
    }
    const Operand& last = operands[0];
    if (last.place.kind == Place::kScratch && last.labels == output_) {
      plan_.products.back().result = {Place::kOutput};
      plan_.scratch_size = last.place.at;
    } else {
      plan_.finish = CopyOf(last, output_, {Place::kOutput});
    }
    return std::move(plan_);
  }

 private:
  // An axis of size 1 is left out, so nothing is expanded in order to be broadcast.
  Operand ReadInput(size_t index, Dims shape) {
    Operand operand{{Place::kInput, static_cast<int64_t>(index)}, {}, Shape(uses_.size())};
    const Shape strides = kit::StridesOf(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      const int64_t label = axes_.inputs[index][axis];
      operand.strides[label] += strides[axis];
      AddLabel(operand, label);
    }
    return operand;
  }

  void AddLabel(Operand& operand, int64_t label) {
    if (operand.Has(label)) return;
    operand.labels.push_back(label);
    ++uses_[label];
  }

  Result<Operand> SumOwnLabels(const Operand& operand) {
    Operand ones{{}, {}, Shape(uses_.size())};
    for (const int64_t label : operand.labels) {
      if (uses_[label] == 1) AddLabel(ones, label);
    }
    if (ones.labels.empty()) return operand;
    if (!plan_.one) {
      TENON_TRY(plan_.one, Reserve({}));
    }
    ones.place = *plan_.one;
    return Multiply(operand, ones);
  }

  // Of the first few operands, the two whose product is the smallest.
  std::pair<int64_t, int64_t> ChoosePair(std::span<const Operand> operands) const {
    constexpr int64_t kConsidered = 8;
    std::pair<int64_t, int64_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (int64_t j = 1; j < std::min(std::ssize(operands), kConsidered); ++j) {
      for (int64_t i = 0; i < j; ++i) {
        const Roles roles = RolesIn(operands[i], operands[j]);
        double size = 1;
        for (const int64_t label : roles.Kept()) size *= static_cast<double>(axes_.sizes[label]);
        if (size >= least) continue;
        least = size;
        best = {i, j};
      }
    }
    return best;
  }

  struct Roles {
    Labels stack;
    Labels rows;
    Labels columns;
    Labels summed;
    Labels Kept() const { return Joined(stack, rows, columns); }
  };

  Roles RolesIn(const Operand& a, const Operand& b) const {
    Roles roles;
    for (const int64_t label : a.labels) {
      if (!b.Has(label)) roles.rows.push_back(label);
    }
    for (const int64_t label : b.labels) {
      (!a.Has(label)      ? roles.columns
       : uses_[label] > 2 ? roles.stack
                          : roles.summed)
          .push_back(label);
    }
    return roles;
  }

  Result<Operand> Multiply(const Operand& a, const Operand& b) {
    const Roles roles = RolesIn(a, b);
    for (const int64_t label : roles.stack) --uses_[label];
    Product product = Product();
    product.stack = axes_.SizesOf(roles.stack);
    product.rows = ElementCount(axes_.SizesOf(roles.rows));
    product.columns = ElementCount(axes_.SizesOf(roles.columns));
    product.depth = ElementCount(axes_.SizesOf(roles.summed));
    // With fewer columns, packing costs more than the kernel gains.
    product.on_gemm = type_ == ElementType::kFloat32 && product.columns >= 4;
    TENON_TRY(product.left, Arrange(a, roles, roles.rows, /*any_depth_stride=*/false));
    const bool is_one = b.place == plan_.one;
    product.is_packed = packed_right_ && !is_one;
    if (!product.is_packed) {
      TENON_TRY(product.right, Arrange(b, roles, roles.columns, product.on_gemm || is_one));
    }
    TENON_TRY(Operand result, NewOperand(roles.Kept()));
    product.result = result.place;
    plan_.products.push_back(std::move(product));
    return result;
  }

  Result<Factor> Arrange(const Operand& operand, const Roles& roles, const Labels& rows,
                         bool any_depth_stride) {
    const std::optional<int64_t> row_stride = MergedStride(operand, rows);
    const std::optional<int64_t> depth_stride = MergedStride(operand, roles.summed);
    if (row_stride && depth_stride && (any_depth_stride || *depth_stride == 1)) {
      return Factor{operand.place, operand.StridesOf(roles.stack), *row_stride, *depth_stride};
    }
    TENON_TRY(const Operand dense, NewOperand(Joined(roles.stack, rows, roles.summed)));
    return Factor{dense.place, dense.StridesOf(roles.stack), *MergedStride(dense, rows), 1,
                  CopyOf(operand, dense.labels, dense.place)};
  }

  // The stride with which several labels can be read as one axis.
  std::optional<int64_t> MergedStride(const Operand& operand, const Labels& labels) const {
    if (labels.empty()) return 1;
    const Shape strides[] = {operand.StridesOf(labels)};
    const Walk walk(axes_.SizesOf(labels), strides);
    return walk.axes().size() == 1 ? std::optional(walk.steps()[0]) : std::nullopt;
  }

  Copy CopyOf(const Operand& operand, const Labels& order, Place to) const {
    return {operand.place, to,
            StridedCopy(type_, axes_.SizesOf(order), {operand.StridesOf(order)})};
  }

  Result<Operand> NewOperand(const Labels& labels) {
    const Shape shape = axes_.SizesOf(labels);
    TENON_TRY(const Place place, Reserve(shape));
    Operand operand{place, labels, Shape(uses_.size())};
    const Shape strides = kit::StridesOf(shape);
    for (size_t i = 0; i < labels.size(); ++i) operand.strides[labels[i]] = strides[i];
    return operand;
  }

  Result<Place> Reserve(Dims shape) {
    TENON_TRY(const int64_t count, kit::CountElements(shape));
    const int64_t at = plan_.scratch_size;
    plan_.scratch_size += RoundUp(static_cast<int64_t>(ByteSize(type_, count)), TENON_ALIGNMENT);
    if (plan_.scratch_size > kMaxElements) return Status::OutOfMemory();
    return Place{Place::kScratch, at};
  }

  ElementType type_;
  const kit::EinsumAxes& axes_;
  bool packed_right_;
  Labels output_ = axes_.output;
  Shape uses_ = Shape(axes_.sizes.size());  // How many of the operands and the output have each.
  Plan plan_;
};

// ---- Running a plan ----

// Computes the elements [begin, end) of the result. Integers come as unsigned, so that they wrap.
template <class T>
void MultiplyPlainly(const RunContext& run, const Product& product, int64_t begin, int64_t end) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  const Factor& left = product.left;
  const Factor& right = product.right;
  const int64_t area = product.rows * product.columns;
  T* const y = static_cast<T*>(product.result.In(run));
  for (int64_t matrix = begin / area; matrix * area < end; ++matrix) {
    const T* const a = static_cast<const T*>(left.place.In(run)) +
                       kit::OffsetOf(matrix, product.stack, left.stack_strides);
    const T* const b = static_cast<const T*>(right.place.In(run)) +
                       kit::OffsetOf(matrix, product.stack, right.stack_strides);
    for (int64_t at = std::max(begin, matrix * area); at < std::min(end, (matrix + 1) * area);
         ++at) {
      const T* const row = a + (at - matrix * area) / product.columns * left.row_stride;
      const T* const column = b + at % product.columns * right.row_stride;
      Total total = 0;
      for (int64_t k = 0; k < product.depth; ++k) {
        total += static_cast<Total>(row[k]) * column[k * right.depth_stride];
      }
      y[at] = static_cast<T>(total);
    }
  }
}

// The right factor is packed so many columns at a time: whole panels.
constexpr int64_t kChunkColumns = 256;

const float* MatrixOf(const void* data, const Product& product, const Factor& factor,
                      int64_t index) {
  return static_cast<const float*>(data) +
         kit::OffsetOf(index, product.stack, factor.stack_strides);
}

void PackColumns(Isa isa, const Product& product, const float* matrix, int64_t first, int64_t count,
                 float* panels) {
  const Factor& right = product.right;
  PackPanels(isa, product.depth, count,
             {matrix + first * right.row_stride, right.depth_stride, right.row_stride}, panels);
}

Status MultiplyOnGemm(const RunContext& run, Isa isa, const Product& product, const float* weights,
                      const ScratchLayout& scratch) {
  const int64_t count = ElementCount(product.stack);
  const int64_t threads = run.pool().thread_count();
  const BlockGrid grid(isa, product.rows, product.columns, product.depth,
                       count % threads == 0 ? 1 : threads);
  return run.pool().For(count * grid.size(), [&](int64_t part, int64_t worker) {
    const int64_t matrix = part / grid.size();
    const Block block = grid[part % grid.size()];
    auto* const y = static_cast<float*>(product.result.In(run));
    for (int64_t j = block.column_begin; j < block.column_end; j += kChunkColumns) {
      const int64_t columns = std::min(kChunkColumns, block.column_end - j);
      const float* panels = nullptr;
      if (product.is_packed) {
        panels =
            weights + matrix * PackedSize(isa, product.depth, product.columns) + j * product.depth;
      } else {
        auto* const room = static_cast<float*>(scratch.OfWorker(run, worker));
        const float* const b =
            MatrixOf(product.right.place.In(run), product, product.right, matrix);
        PackColumns(isa, product, b, j, columns, room);
        panels = room;
      }
      Multiply({.isa = isa,
                .rows = product.rows,
                .columns = columns,
                .depth = product.depth,
                .a = MatrixOf(product.left.place.In(run), product, product.left, matrix),
                .a_stride = product.left.row_stride,
                .packed_b = panels,
                .c = y + matrix * product.rows * product.columns + j,
                .c_stride = product.columns},
               {block.row_begin, block.row_end, 0, columns});
    }
  });
}

Status RunCopy(const RunContext& run, const std::optional<Copy>& copy) {
  return copy ? copy->copy.Run(run.pool(), copy->from.In(run), copy->to.In(run)) : Status();
}

struct Einsum {
  Isa isa;
  kit::EinsumEquation equation;
  void (*multiply_plainly)(const RunContext&, const Product&, int64_t begin, int64_t end);
  const float* weights = nullptr;  // The second input, if it is packed.
  Shape weights_shape;

  // Packs the constant `b` if it is, as it stands, the right factor of a product on the GEMM.
  Status PackAtLoad(plugin::Builder& builder, const kit::Value& b, const std::string& text) {
    const std::optional<Product> product = ProductWith(*b.shape);
    if (!product) return {};
    const Factor& right = product->right;
    const int64_t count = ElementCount(product->stack);
    const int64_t size = PackedSize(isa, product->depth, product->columns);
    const auto fill = [&](std::span<const Tensor> sources, void* packed) -> Status {
      std::vector<float> gathered(right.gather ? count * product->depth * product->columns : 0);
      const void* data = sources[0].data();
      if (right.gather) {
        TENON_CHECK(right.gather->copy.Run(builder.pool(), data, gathered.data()));
        data = gathered.data();
      }
      for (int64_t i = 0; i < count; ++i) {
        PackColumns(isa, *product, MatrixOf(data, *product, right, i), 0, product->columns,
                    static_cast<float*>(packed) + i * size);
      }
      return {};
    };
    TENON_TRY(const void* packed,
              builder.Pack({b.id}, Format("panels {} for {}", NameOf(isa), text),
                           count * size * sizeof(float), fill));
    weights = static_cast<const float*>(packed);
    weights_shape = *b.shape;
    return {};
  }

  // Plans for a second input of shape `b`, and the smallest first input that is not broadcast to
  // it.
  std::optional<Product> ProductWith(Dims b) const {
    const std::string& letters = equation.input(1);
    if (letters.find('.') != std::string::npos || letters.size() != b.size() ||
        ElementCount(b) == 0) {
      return std::nullopt;
    }
    Shape a;
    for (const char symbol : equation.input(0)) {
      const size_t axis = letters.find(symbol);
      if (symbol != '.') a.push_back(axis != std::string::npos ? b[axis] : 1);
    }
    const Dims shapes[] = {a, b};
    const Result<kit::EinsumAxes> axes = equation.Apply(shapes);
    if (!axes.ok()) return std::nullopt;
    Result<Plan> plan = Planner(ElementType::kFloat32, *axes, false).Make(shapes);
    if (!plan.ok() || plan->products.size() != 1 || !plan->products[0].on_gemm) return std::nullopt;
    return std::move(plan->products[0]);
  }

  Result<Task> operator()(PrepareContext& context) const {
    std::vector<Dims> shapes(context.input_count());
    for (size_t i = 0; i < context.input_count(); ++i) {
      shapes[i] = context.input(i) ? context.input(i).shape() : Dims(weights_shape);
    }
    TENON_TRY(const kit::EinsumAxes axes, equation.Apply(shapes));
    const Shape shape = axes.SizesOf(axes.output);
    context.SetOutputShape(0, shape);
    if (ElementCount(shape) == 0) return Task();
    if (std::ranges::find(axes.sizes, 0) != axes.sizes.end()) {
      return
          [](RunContext& run) { std::memset(run.output(0).data(), 0, run.output(0).byte_size()); };
    }
    TENON_TRY(Plan plan, Planner(context.input(0).type(), axes, weights != nullptr).Make(shapes));
    int64_t panels = 0;
    for (const Product& product : plan.products) {
      if (!product.on_gemm || product.is_packed) continue;
      const int64_t columns = std::min(product.columns, kChunkColumns);
      panels = std::max(panels, PackedSize(isa, product.depth, columns));
    }
    TENON_CHECK(kit::CountElements(Shape{context.thread_count(), panels}).status());
    const ScratchLayout scratch(context, plan.scratch_size, panels * sizeof(float));
    return [=, this, plan = std::move(plan)](RunContext& run) { return Run(run, plan, scratch); };
  }

  Status Run(const RunContext& run, const Plan& plan, const ScratchLayout& scratch) const {
    if (plan.one) {
      const TenonValue one = plugin::DescribeTensor(run.input(0).type(), {}, plan.one->In(run));
      WriteNumber(plugin::OutputTensor(&one), 0, 1);
    }
    for (const Product& product : plan.products) {
      TENON_CHECK(RunCopy(run, product.left.gather));
      TENON_CHECK(RunCopy(run, product.right.gather));
      if (product.on_gemm) {
        TENON_CHECK(MultiplyOnGemm(run, isa, product, weights, scratch));
        continue;
      }
      TENON_CHECK(run.pool().ForRanges(
          ElementCount(product.stack) * product.rows * product.columns,
          CopyGrain(32, product.depth),
          [&](int64_t begin, int64_t end) { multiply_plainly(run, product, begin, end); }));
    }
    return RunCopy(run, plan.finish);
  }
};

Status LowerEinsum(Lowering& op, Isa isa) {
  TENON_CHECK(op.ExpectEveryInput());
  TENON_TRY(const std::string text, op.attributes().String("equation"));
  TENON_TRY(
      kit::EinsumEquation equation,
      kit::EinsumEquation::Parse(text, op.node().inputs().size()).In("attribute \"equation\""));
  TENON_TRY(const auto multiply,
            kit::ForType<float, double, uint8_t, uint16_t, uint32_t, uint64_t>(
                UnsignedOf(op.input(0)->type), []<class T>() { return &MultiplyPlainly<T>; }));
  Einsum einsum{isa, std::move(equation), multiply};
  kit::EmitOptions options;
  if (op.builder().optimize() && op.node().inputs().size() == 2 && op.input(1)->is_constant &&
      op.input(1)->type == ElementType::kFloat32) {
    TENON_CHECK(einsum.PackAtLoad(op.builder(), *op.input(1), text));
    if (einsum.weights != nullptr) options.omit = {1};
  }
  return op.Emit(std::move(einsum), options);
}

}  // namespace

void AddEinsum(OpTable& ops, Isa isa) {
  ops.Add("Einsum", Since{12}, kit::kNumbers, kit::With(isa, LowerEinsum));
}

}  // namespace tenon::cpu
