// ConvTranspose: plainly for any rank and type, and over channels-last float32 images as one
// ordinary convolution for each phase of its strides.
#include <numeric>

#include "cpu/kernels/convolution.h"
#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/scratch_array.h"
#include "cpu/ops/walk.h"
#include "cpu/ops/windows.h"

namespace tenon::cpu {
namespace {

using kit::TransposedConvolution;
using kit::WindowAxis;

std::optional<Dims> ShapeIfGiven(Tensor tensor) {
  return tensor ? std::optional(tensor.shape()) : std::nullopt;
}

// Fills one channel of one image, by way of `sums`. The windows lie over the output.
template <class T>
void SpreadPlane(const RunContext& run, const PlaneWindows& windows, int64_t groups, int64_t plane,
                 double* sums) {
  const int64_t inputs = run.input(1).dim(0) / groups;
  const int64_t outputs = run.input(1).dim(1);
  const int64_t group = plane / outputs % groups;
  const T* bias = run.input(2).data<T>();
  std::fill_n(sums, windows.input_size(), bias != nullptr ? bias[plane % (groups * outputs)] : 0);
  for (int64_t c = 0; c < inputs; ++c) {
    const T* x = run.input(0).data<T>() + (plane / outputs * inputs + c) * windows.output_size();
    const T* w = run.input(1).data<T>() +
                 ((group * inputs + c) * outputs + plane % outputs) * windows.kernel_size();
    for (int64_t position = 0; position < windows.output_size(); ++position) {
      windows.ForEachCell(position, [&](int64_t in_plane, int64_t in_kernel) {
        sums[in_plane] += static_cast<double>(x[position]) * w[in_kernel];
      });
    }
  }
  std::copy_n(sums, windows.input_size(), run.output(0).data<T>() + plane * windows.input_size());
}

Status LowerConvTranspose(Lowering& op) {
  TENON_TRY(const auto conv, TransposedConvolution::Parse(op.attributes()));
  TENON_TRY(const auto spread, kit::ForType<float, double>(
                                   op.input(0)->type, []<class T>() { return &SpreadPlane<T>; }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(kit::Window window, conv.Place(context.input(0).shape(), context.input(1).shape(),
                                             ShapeIfGiven(context.input(2))));
    context.SetOutputShape(0, window.output_shape);
    if (ElementCount(window.output_shape) == 0) return Task();
    const int64_t planes = window.output_shape[0] * window.output_shape[1];
    const PlaneWindows windows(std::move(window.axes));
    TENON_TRY(const auto sums, ScratchArray<double>::Reserve(
                                   context, {context.thread_count(), windows.input_size()}));
    return [=, groups = conv.groups](RunContext& run) {
      return run.pool().For(planes, [&](int64_t plane, int64_t worker) {
        spread(run, windows, groups, plane, sums.In(run, worker));
      });
    };
  });
}

// Along one axis, the outputs whose position, counted from the start of the pads, leaves `residue`
// when divided by the stride. The same cells of the kernel reach them all, so together they are a
// convolution of stride 1, with those cells in reverse order.
//
// If `is_whole`, it stands for all residues at once, as further filters of the first one's
// convolution. Then each of its pixels is a stride's worth of outputs, side by side.
struct AxisPhase {
  AxisPhase(int64_t kernel, int64_t stride, int64_t dilation, int64_t remainder, bool whole)
      : is_whole(whole), residue(remainder), cell_step(stride / std::gcd(stride, dilation)) {
    for (int64_t cell = kernel - 1; cell >= std::max<int64_t>(kernel - cell_step, 0); --cell) {
      if (cell * dilation % stride != residue) continue;
      last_cell = cell;
      cells = cell / cell_step + 1;
    }
  }

  // These take an axis of TransposedConvolution::Place. A whole phase may start in the pads.
  int64_t FirstOutput(const WindowAxis& axis) const {
    if (is_whole) return -(axis.pad_begin % axis.stride);
    return (residue - axis.pad_begin % axis.stride + axis.stride) % axis.stride;
  }
  WindowAxis AsConvolution(const WindowAxis& axis) const {
    const int64_t first = FirstOutput(axis);
    const int64_t outputs = CeilDiv(std::max<int64_t>(axis.input - first, 0), axis.stride);
    // Outputs that no cell reaches get a window that lies in the pads.
    if (cells == 0) return {.input = axis.output, .output = outputs, .pad_begin = outputs};
    return {.input = axis.output,
            .output = outputs,
            .kernel = cells,
            .dilation = cell_step * axis.dilation / axis.stride,
            .pad_begin = (last_cell * axis.dilation - axis.pad_begin - first) / axis.stride};
  }

  bool is_whole;
  int64_t residue;
  int64_t cell_step;
  int64_t last_cell = 0;
  int64_t cells = 0;
};

class FusedConvTranspose {
 public:
  static Status Lower(Lowering& op, Isa isa) {
    FusedConvTranspose conv;
    conv.isa_ = isa;
    TENON_TRY(conv.attributes_, TransposedConvolution::Parse(op.attributes()));
    TENON_TRY(conv.epilogue_, FusedEpilogue::Parse(op.node(), isa));
    conv.weight_shape_ = *op.input(1)->shape;
    TENON_CHECK(conv.attributes_.CheckWeights(conv.weight_shape_));
    conv.merged_ = conv.CountMergedResidues();
    conv.ListPhases();

    kit::EmitOptions options;
    if (op.input(1)->is_constant) {
      TENON_CHECK(conv.PackAtLoad(op));
      options.omit = {1, kFilterScalesInput};
    }
    return op.Emit(std::move(conv), options);
  }

  Result<Task> operator()(PrepareContext& context) const {
    if (const Tensor w = context.input(1)) {
      TENON_CHECK(kit::ExpectShape("W", w.shape(), weight_shape_));
    }
    TENON_TRY(const kit::Window window,
              attributes_.Place(ChannelsFirst(context.input(0).shape()), weight_shape_,
                                ShapeIfGiven(context.input(kBiasInput))));
    const Shape shape = ChannelsLast(window.output_shape);
    context.SetOutputShape(0, shape);
    if (ElementCount(shape) == 0) return Task();

    Plan plan;
    int64_t dense_size = packed_ != nullptr ? 0 : largest_filters_;
    int64_t worker_bytes = 0;
    for (const Phase& phase : phases_) {
      TENON_TRY(std::optional<Part> part, PlanPart(phase, window, shape, context.thread_count()));
      if (!part) continue;
      dense_size = std::max(dense_size, part->size);
      worker_bytes = std::max<int64_t>(worker_bytes, part->convolution.ScratchSize());
      plan.parts.push_back(*std::move(part));
    }
    TENON_TRY(plan.packed,
              ScratchArray<float>::Reserve(context, {packed_ != nullptr ? 0 : packed_size_}));
    TENON_TRY(plan.dense, ScratchArray<float>::Reserve(context, {dense_size}));
    TENON_TRY(plan.columns, ScratchArray<float>::Reserve(context, {ColumnCount()}));
    TENON_TRY(plan.workers,
              ScratchArray<std::byte>::Reserve(
                  context, {context.thread_count(), RoundUp(worker_bytes, TENON_ALIGNMENT)}));
    return [this, plan = std::move(plan)](RunContext& run) { return Run(run, plan); };
  }

 private:
  struct Phase {
    std::vector<AxisPhase> axes;
    Filters filters;
    int64_t packed_offset;
    // From the weights to this phase's, laid out as Conv's. Empty if it has no cells.
    std::optional<StridedCopy> pick_weights;
  };

  // A phase for one shape.
  struct Part {
    const Phase* phase;
    int64_t size;
    Convolution convolution;
    StridedCopy interleave;
  };

  struct Plan {
    std::vector<Part> parts;
    ScratchArray<float> packed;
    ScratchArray<float> dense;  // One phase's output, or its weights on their way to be packed.
    ScratchArray<float> columns;
    ScratchArray<std::byte> workers;
  };

  // The last axis is whole if each of its residues has equally many cells. That makes the products
  // wider, which matters most to the layers that end a decoder, with their one or two filters.
  int64_t CountMergedResidues() const {
    const size_t last = weight_shape_.size() - 3;
    const int64_t stride = attributes_.window.stride(last);
    const bool is_even =
        attributes_.window.dilation(last) == 1 && weight_shape_.back() % stride == 0;
    return is_even && attributes_.groups == 1 ? stride : 1;
  }

  void ListPhases() {
    const Shape& w = weight_shape_;
    const size_t rank = w.size() - 2;
    const kit::WindowAttributes& window = attributes_.window;
    const int64_t groups = attributes_.groups;
    const Shape strides = kit::StridesOf(w);
    int64_t count = 1;
    for (size_t i = 0; i < rank; ++i) count *= window.stride(i);
    for (int64_t index = 0; index < count / merged_; ++index) {
      Phase phase{.packed_offset = packed_size_};
      Shape shape{groups, merged_, w[1], w[0] / groups};
      Placement from{{w[0] / groups * strides[0], 1, strides[1], strides[0]}};
      int64_t rest = index;
      for (size_t i = 0; i < rank; rest /= window.stride(i++)) {
        const AxisPhase& axis =
            phase.axes.emplace_back(w[i + 2], window.stride(i), window.dilation(i),
                                    rest % window.stride(i), merged_ > 1 && i + 1 == rank);
        shape.push_back(axis.cells);
        from.strides.push_back(-std::min(axis.cell_step, w[i + 2]) * strides[i + 2]);
        from.offset += axis.last_cell * strides[i + 2];
      }
      if (ElementCount(shape) > 0) phase.pick_weights.emplace(ElementType::kFloat32, shape, from);
      std::replace(shape.begin(), shape.end(), 0, 1);
      phase.filters = {groups, merged_ * w[1], w[0] / groups, ElementCount(Dims(shape).subspan(4))};
      largest_filters_ = std::max(largest_filters_, ElementCount(shape));
      packed_size_ += RoundUp(PackedSize(isa_, phase.filters), kLineBytes / sizeof(float));
      phases_.push_back(std::move(phase));
    }
  }

  int64_t ColumnCount() const { return merged_ * attributes_.groups * weight_shape_[1]; }

  // From a number for each filter, unless left out, to one for each of ColumnCount.
  const float* ByColumn(Tensor by_filter, float* room) const {
    if (!by_filter) return nullptr;
    const auto numbers = by_filter.elements<float>();
    for (int64_t i = 0; i < merged_; ++i)
      std::copy(numbers.begin(), numbers.end(), room + i * numbers.size());
    return room;
  }

  // `scales` is from ByColumn, and `dense` has room for largest_filters_.
  Status Pack(plugin::ThreadPool pool, Tensor weights, const float* scales, float* dense,
              float* packed) const {
    for (const Phase& phase : phases_) {
      float* target = packed + phase.packed_offset;
      if (phase.pick_weights) {
        TENON_CHECK(phase.pick_weights->Run(pool, weights.data(), dense));
        PackFilters(isa_, phase.filters, dense, scales, target);
      } else {
        std::fill_n(target, PackedSize(isa_, phase.filters), 0.0F);
      }
    }
    return {};
  }

  Status PackAtLoad(Lowering& op) {
    const kit::Value* scales = op.input(kFilterScalesInput);
    std::string key =
        Format("transposed filters {} in {} groups", NameOf(isa_), attributes_.groups);
    for (size_t i = 0; i + 2 < weight_shape_.size(); ++i) {
      key += Format(", stride {} dilation {}", attributes_.window.stride(i),
                    attributes_.window.dilation(i));
    }
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      std::vector<float> dense(largest_filters_);
      std::vector<float> columns(ColumnCount());
      return Pack(op.builder().pool(), sources[0], ByColumn(sources[1], columns.data()),
                  dense.data(), static_cast<float*>(packed));
    };
    TENON_TRY(const void* packed,
              op.builder().Pack({op.input(1)->id, scales != nullptr ? scales->id : kNoValue}, key,
                                packed_size_ * sizeof(float), fill));
    packed_ = static_cast<const float*>(packed);
    return {};
  }

  // Empty if the phase has no outputs.
  Result<std::optional<Part>> PlanPart(const Phase& phase, const kit::Window& window,
                                       Dims output_shape, int64_t threads) const {
    Shape dense = ToShape(output_shape);
    Shape kept = dense;
    Placement from;
    Placement to{kit::StridesOf(output_shape)};
    std::vector<WindowAxis> axes;
    for (size_t i = 0; i < phase.axes.size(); ++i) {
      const WindowAxis& axis = window.axes[i];
      const int64_t first = phase.axes[i].FirstOutput(axis);
      dense[i + 1] = axes.emplace_back(phase.axes[i].AsConvolution(axis)).output;
      if (dense[i + 1] == 0) return std::nullopt;
      if (phase.axes[i].is_whole) {
        dense[i + 1] *= merged_;
        from.offset = -first * dense.back();
      } else {
        kept[i + 1] = dense[i + 1];
        to.offset += first * to.strides[i + 1];
        to.strides[i + 1] *= std::min(axis.stride, axis.input);
      }
    }
    TENON_TRY(const int64_t size, kit::CountElements(dense));
    from.strides = kit::StridesOf(dense);
    return Part{&phase, size,
                Convolution(isa_, phase.filters, ImageWindow(dense[0], axes), threads),
                StridedCopy(ElementType::kFloat32, kept, from, to)};
  }

  Status Run(const RunContext& run, const Plan& plan) const {
    float* dense = plan.dense.In(run);
    if (packed_ == nullptr) {
      const float* scales = ByColumn(run.input(kFilterScalesInput), plan.columns.In(run));
      TENON_CHECK(Pack(run.pool(), run.input(1), scales, dense, plan.packed.In(run)));
    }
    const float* packed = packed_ != nullptr ? packed_ : plan.packed.In(run);
    Epilogue epilogue = epilogue_.Bind(run);
    epilogue.bias = ByColumn(run.input(kBiasInput), plan.columns.In(run));
    for (const Part& part : plan.parts) {
      const Convolution::Operands operands{run.input(0).data<float>(),
                                           packed + part.phase->packed_offset, dense, epilogue};
      TENON_CHECK(run.pool().For(part.convolution.part_count(), [&](int64_t index, int64_t worker) {
        part.convolution.Run(operands, index, plan.workers.In(run, worker));
      }));
      TENON_CHECK(part.interleave.Run(run.pool(), dense, run.output(0).data()));
    }
    return {};
  }

  Isa isa_ = Isa::kPortable;
  TransposedConvolution attributes_;
  FusedEpilogue epilogue_;
  Shape weight_shape_;
  int64_t merged_ = 1;  // How many residues of the last axis each phase stands for.
  std::vector<Phase> phases_;
  int64_t largest_filters_ = 0;  // The most weights that a phase has.
  int64_t packed_size_ = 0;
  const float* packed_ = nullptr;  // Null unless the weights are constant.
};

}  // namespace

void AddTransposedConvolutions(OpTable& ops, Isa isa) {
  ops.Add("ConvTranspose", Since{1}, kit::kFloats, LowerConvTranspose);
  ops.AddPrivate(kit::kFusedConvTranspose, kit::With(isa, FusedConvTranspose::Lower));
}

}  // namespace tenon::cpu
