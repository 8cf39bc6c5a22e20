// A primitive as a step. Weights are packed in compile, kernels are made in prepare, and a run only
// executes them. Nothing changes after prepare, so any number of runs may share a task.
#include <algorithm>
#include <array>

#include "onednn.h"

// Debian's oneDNN computes on OpenMP's threads. A build for DNNL_RUNTIME_THREADPOOL could be given
// the host's, from RunContext::pool.
static_assert(DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP);
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int count);

namespace onednn {
namespace {

// oneDNN reads the count when it makes a kernel and when it runs one. It is a setting of the
// calling thread, which belongs to the program, so it is put back.
class ScopedThreadCount {
 public:
  explicit ScopedThreadCount(int64_t count) { omp_set_num_threads(static_cast<int>(count)); }
  ScopedThreadCount(const ScopedThreadCount&) = delete;
  ~ScopedThreadCount() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

// Addresses differ from run to run, so an operand names its buffer.
enum Buffer { kSource, kWeights, kBias, kOutput, kScratch, kBufferCount };
struct Operand {
  Layout layout;
  Buffer buffer;
  size_t offset = 0;
};

// Primitives to execute in turn, and the scratch memory that they need.
class Schedule {
 public:
  explicit Schedule(dnnl::engine engine) : engine_(std::move(engine)) {}

  // A primitive's own scratchpad would tie it to one run at a time.
  static dnnl::primitive_attr WithOurScratch() {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return attributes;
  }

  size_t scratch_size() const { return scratch_size_; }

  // `operand` if it lies as `wanted`, and otherwise room for a copy that does.
  Operand As(const Layout& wanted, const Operand& operand) {
    return wanted == operand.layout ? operand : Reserve(wanted);
  }

  void Add(const dnnl::primitive_desc_base& primitive, std::map<int, Operand> operands) {
    operands[DNNL_ARG_SCRATCHPAD] = Reserve(primitive.scratchpad_desc());
    launches_.push_back({dnnl::primitive(primitive.get()), std::move(operands)});
  }

  void AddReorder(const Operand& from, const Operand& to) {
    if (from.buffer == to.buffer) return;
    Add(dnnl::reorder::primitive_desc(engine_, from.layout, engine_, to.layout, WithOurScratch()),
        {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void Run(const std::array<const void*, kBufferCount>& buffers) const {
    dnnl::stream stream(engine_);
    for (const auto& [primitive, operands] : launches_) {
      std::unordered_map<int, dnnl::memory> arguments;
      for (const auto& [role, operand] : operands) {
        auto* buffer = static_cast<char*>(const_cast<void*>(buffers[operand.buffer]));
        arguments[role] = dnnl::memory(operand.layout, engine_, buffer + operand.offset);
      }
      primitive.execute(stream, arguments);
    }
    stream.wait();
  }

 private:
  Operand Reserve(const Layout& layout) {
    const Operand operand{layout, kScratch, scratch_size_};
    scratch_size_ += (layout.get_size() + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
    return operand;
  }

  dnnl::engine engine_;
  std::vector<std::pair<dnnl::primitive, std::map<int, Operand>>> launches_;
  size_t scratch_size_ = 0;
};

// The host shares packed weights by their sources and a key, so the key spells out the layout.
std::string KeyOf(const Layout& layout) {
  const dnnl_blocking_desc_t& blocks = layout.data.format_desc.blocking;
  return Format("{} {} {} {}", layout.dims(), Dims(blocks.strides, layout.data.ndims),
                Dims(blocks.inner_blks, blocks.inner_nblks),
                Dims(blocks.inner_idxs, blocks.inner_nblks));
}

// Stands in for a shape that is known only in part: a batch of one, and middling sizes.
Shape TypicalShape(const TenonValueInfo& value) {
  Shape shape = ToShape(StaticShapeOf(value).value_or(Dims()));
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] < 0) shape[i] = i == 0 ? 1 : 128;
  }
  return shape;
}

// The state of a step. The host calls it for each new set of input shapes.
struct Preparer {
  dnnl::engine engine;
  Lowering lower;
  std::optional<Activation> activation;
  // Set if the weights were packed. The step then has no input for them.
  const void* packed = nullptr;
  Layout packed_layout;
  Shape weights_shape;

  dnnl::primitive_desc Describe(const Call& call) const {
    dnnl::primitive_attr attributes = Schedule::WithOurScratch();
    if (activation) {
      dnnl::post_ops after;
      after.append_eltwise(1.0f, activation->algorithm, activation->alpha, 0.0f);
      attributes.set_post_ops(after);
    }
    if (packed != nullptr) {
      dnnl::primitive_desc primitive = call.describe(packed_layout, attributes, engine);
      // For a few shapes only the reference loop reads this layout. A reorder costs less than that.
      if (!std::string_view(primitive.impl_info_str()).starts_with("ref")) return primitive;
    }
    const bool has_weights = call.inputs.size() > kWeights;
    return call.describe(has_weights ? AnyLayout(call.inputs[kWeights]) : Layout(), attributes,
                         engine);
  }

  // Packs for typical shapes. Other shapes get a kernel that reads the same layout.
  Status PackWeights(const TenonNode& node, Builder& builder) {
    std::vector<Shape> shapes;
    for (const TenonValueInfo* input : Inputs(node)) {
      if (input != nullptr) shapes.push_back(TypicalShape(*input));
    }
    const Result<Call> call = lower(shapes);
    if (!call.ok()) return {};  // The guess was wrong, so each run will reorder the weights.

    const ScopedThreadCount threads(builder.pool().thread_count());
    const Layout from = call->inputs[kWeights], to = Describe(*call).weights_desc(0);
    const auto fill = [&](std::span<const Tensor> sources, void* destination) {
      dnnl::stream stream(engine);
      dnnl::memory plain(from, engine, const_cast<void*>(sources[0].data()));
      dnnl::memory blocked(to, engine, destination);
      dnnl::reorder(plain, blocked).execute(stream, plain, blocked);
      stream.wait();
    };
    const std::string key = Format("oneDNN: {} to {}", KeyOf(from), KeyOf(to));
    TENON_TRY(packed, builder.Pack({node.inputs[kWeights]->id}, key, to.get_size(), fill));
    packed_layout = to;
    weights_shape = shapes[kWeights];
    return {};
  }

  Result<Task> operator()(PrepareContext& context) const {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < context.input_count(); ++i) {
      if (context.input(i)) shapes.push_back(ToShape(context.input(i).shape()));
    }
    if (packed != nullptr) shapes.insert(shapes.begin() + kWeights, weights_shape);
    TENON_TRY(const Call call, lower(shapes));
    context.SetOutputShape(0, call.output_shape);
    if (call.in_place) context.AllowOverwrite(0, 0);

    const int64_t count = ElementCount(call.output_shape);
    if (count == 0) return Task();
    if (ElementCount(shapes[kSource]) == 0) {
      // oneDNN would leave the output unwritten. With weights and no more, each sum is zero.
      if (shapes.size() != 2 || activation) return NotImplemented("the first input is empty");
      return [count](RunContext& run) { std::fill_n(run.output(0).data<float>(), count, 0.0f); };
    }

    const ScopedThreadCount threads(context.thread_count());
    Schedule schedule = Plan(call);
    context.SetScratchSize(schedule.scratch_size());
    return [this, schedule = std::move(schedule)](RunContext& run) {
      const ScopedThreadCount same_threads(run.pool().thread_count());
      schedule.Run({run.input(kSource).data(), packed ? packed : run.input(kWeights).data(),
                    run.input(kBias).data(), run.output(0).data(), run.scratch()});
    };
  }

  // The primitive, between reorders of whatever it wants in another layout.
  Schedule Plan(const Call& call) const {
    constexpr int kRoles[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
    const dnnl::primitive_desc primitive = Describe(call);
    Schedule schedule(engine);
    std::map<int, Operand> operands;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const bool is_packed = i == kWeights && packed != nullptr;
      const Operand input{is_packed ? packed_layout : call.inputs[i], static_cast<Buffer>(i)};
      const Layout wanted = primitive.query_md(dnnl::query::exec_arg_md, kRoles[i]);
      operands[kRoles[i]] = schedule.As(wanted, input);
      schedule.AddReorder(input, operands[kRoles[i]]);
    }
    const Operand output{call.output, kOutput};
    operands[DNNL_ARG_DST] = schedule.As(primitive.dst_desc(0), output);
    schedule.Add(primitive, operands);
    schedule.AddReorder(operands[DNNL_ARG_DST], output);
    return schedule;
  }
};

}  // namespace

Status AddStep(const TenonNode& node, const TenonNode* fused, const dnnl::engine& engine,
               Builder& builder) {
  Preparer preparer{.engine = engine};
  TENON_TRY(preparer.lower, Lower(node));
  Step step = StepFor(node, {});
  if (fused != nullptr) {
    TENON_TRY(preparer.activation, ReadActivation(*fused));
    step.name = Format("{}+{}", node.op_type, fused->op_type);
    step.nodes.push_back(fused);
    step.outputs = {fused->outputs[0]->id};
  }
  if (node.input_count > kWeights && IsConstant(*node.inputs[kWeights])) {
    TENON_CHECK(preparer.PackWeights(node, builder));
    // With no step to read it, the host frees the unpacked copy.
    if (preparer.packed != nullptr) step.inputs[kWeights] = kNoValue;
  }
  step.prepare = std::move(preparer);
  return builder.AddStep(std::move(step));
}

}  // namespace onednn
