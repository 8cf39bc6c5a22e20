// What the kernel of an operator with a schema sees: once for its node, and in each run.
#pragma once

#include <tenon/plugin/builder.h>
#include <tenon/plugin/schema.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace tenon::plugin {

inline std::string_view TextOf(const TenonString& element) { return {element.data, element.size}; }

// One run of a node whose types, attributes and shapes fit the schema. On a provider with a device,
// tensors and scratch are in the device's memory, and work goes on stream().
class KernelContext : public NodeContext, public RunContext {
 public:
  KernelContext(const ShapeContext& shapes, RunContext run)
      : NodeContext(shapes), RunContext(run), shapes_(shapes) {}

  using NodeContext::input_count;
  using NodeContext::output_count;
  using RunContext::input;

  // The size that the patterns know by that name. Throws if only absent inputs have it.
  int64_t dim(std::string_view name) const {
    if (const Dim size = shapes_.dim(name); size.known()) return size.value();
    throw std::logic_error(Format("size \"{}\" is read, but no input gives it", name));
  }

  OutputTensor output(size_t i) const {
    return i < allocated_.size() ? allocated_[i] : RunContext::output(i);
  }

  // The elements, or none if the tensor is left out. These throw unless T is its element type.
  // A type that C++ lacks, such as float16, is read as the unsigned integer of its size.
  template <class T>
  std::span<const T> input(size_t i) const {
    return Elements<const T>(input(i));
  }
  template <class T>
  std::span<T> output(size_t i) const {
    return Elements<T>(output(i));
  }

  // Makes an output that has a ? in its shape. Like CopyText, it is for the
  // kernel's own thread, and not for the body of a parallel loop.
  Result<OutputTensor> AllocateOutput(size_t i, const Shape& shape) {
    TENON_TRY(const OutputTensor tensor, RunContext::AllocateOutput(i, shape));
    allocated_.resize(output_count());
    return allocated_[i] = tensor;
  }
  template <class T>
  Result<std::span<T>> AllocateOutput(size_t i, const Shape& shape) {
    TENON_TRY(const OutputTensor tensor, AllocateOutput(i, shape));
    return Elements<T>(tensor);
  }

  // An element for a string output. One that points into an input needs no copy.
  Result<TenonString> CopyText(std::string_view text) const {
    if (text.empty()) return TenonString{"", 0};
    TENON_TRY(void* const copy, AllocateTemporary(text.size()));
    text.copy(static_cast<char*>(copy), text.size());
    return TenonString{static_cast<char*>(copy), text.size()};
  }

 private:
  template <class T>
  static std::span<T> Elements(Tensor tensor) {
    if (!tensor) return {};
    constexpr ElementType kWanted = kElementTypeOf<std::remove_const_t<T>>;
    const bool as_bits = kWanted == ElementType::kUndefined ||
                         (std::is_unsigned_v<T> && kWanted != ElementType::kBool);
    if (as_bits ? BitsOf(tensor.type()) != 8 * sizeof(T) : tensor.type() != kWanted) {
      throw std::logic_error(Format("a tensor of {} is read as {}", tensor.type(), kWanted));
    }
    return {static_cast<T*>(tensor.raw()->data), static_cast<size_t>(tensor.element_count())};
  }

  const ShapeContext& shapes_;
  std::vector<OutputTensor> allocated_;  // All outputs, if any of them is made in the run.
};

// Any function of a KernelContext& that returns Status or nothing. Many threads may call it at
// once.
class KernelFunction {
 public:
  template <class F>
    requires std::is_invocable_v<const F&, KernelContext&>
  KernelFunction(F function)
      : call_([function = std::move(function)](KernelContext& context) {
          return detail::CallForStatus(function, context);
        }) {}

  Status operator()(KernelContext& context) const { return call_(context); }

 private:
  std::function<Status(KernelContext&)> call_;
};

// The bytes of scratch that a run needs, given the number of threads in its pool.
using ScratchRule = std::function<Dim(const ShapeContext& shapes, int64_t thread_count)>;

namespace detail {
class NodeKernel;
}

// For what a kernel does once for its node, when a session is made. Valid until that returns.
class SetupContext : public NodeContext {
 public:
  // The size that the patterns know by that name. It is known if a constant has that axis.
  Dim dim(std::string_view name) const { return shapes_.dim(name); }
  bool is_constant(size_t i) const { return has_input(i) && IsConstant(*node_.inputs[i]); }

  // Replaces a constant input with `count` elements in a layout of the kernel's own, in its
  // provider's memory. The result outlives the runs, in which that input is left out.
  // fill(Tensor constant, std::span<T> packed) writes in host memory. Nodes share what they pack
  // from one constant under one `layout_key`, so the key must name all else that `fill` depends on.
  template <class T, class F>
  Result<const T*> Pack(size_t input, const std::string& layout_key, Dim count, F fill) {
    if (!has_input(input)) return InvalidModel("input {}: expected a constant, found none", input);
    if (!is_constant(input)) {
      return InvalidModel("{}: expected a constant, found a value that runs give",
                          InputLabel(input));
    }
    const Dim size = count * sizeof(T);
    if (size.value() < 0) return InvalidModel("{}: its packed size is unknown", InputLabel(input));
    const auto fill_bytes = [&](std::span<const Tensor> sources, void* destination) {
      return fill(sources[0], std::span(static_cast<T*>(destination), count.value()));
    };
    TENON_TRY(const void* packed,
              builder_.Pack({node_.inputs[input]->id}, layout_key, size.value(), fill_bytes));
    if (!schema().input(input).read_by_rule) inputs_[input] = kNoValue;
    return static_cast<const T*>(packed);
  }

  // Asks for KernelContext::scratch, which is planned with the tensors and so costs a run nothing.
  void SetScratch(ScratchRule rule) { scratch_ = std::move(rule); }

  // Keeps an input in host memory, although the provider has a device.
  void KeepOnHost(size_t input) {
    if (has_input(input)) inputs_[input].flags |= TENON_INPUT_ON_HOST;
  }

 private:
  friend class detail::NodeKernel;

  SetupContext(const ShapeContext& shapes, const TenonNode& node, Builder& builder)
      : NodeContext(shapes), shapes_(shapes), node_(node), builder_(builder) {
    for (size_t i = 0; i < node.input_count; ++i) {
      const bool is_read = has_input(i) && schema().input(i).read_by_rule;
      inputs_.push_back(is_read ? ReadInPrepare(node.inputs[i]->id) : IdOf(node.inputs[i]));
    }
  }

  const ShapeContext& shapes_;
  const TenonNode& node_;
  Builder& builder_;
  std::vector<StepInput> inputs_;
  ScratchRule scratch_;
};

using SetupFunction = std::function<Result<KernelFunction>(SetupContext&)>;

namespace detail {

// Of a tensor of int32 or int64.
inline std::vector<int64_t> IntegersOf(Tensor tensor) {
  std::vector<int64_t> integers(tensor.element_count());
  const bool is_narrow = tensor.type() == ElementType::kInt32;
  for (size_t i = 0; i < integers.size(); ++i) {
    integers[i] = is_narrow ? tensor.data<int32_t>()[i] : tensor.data<int64_t>()[i];
  }
  return integers;
}

// For a node that fits the schema.
inline std::vector<InputFacts> StaticFactsOf(const OperatorSchema& schema, const TenonNode& node) {
  std::vector<InputFacts> facts(node.input_count);
  for (size_t i = 0; i < facts.size(); ++i) {
    if (node.inputs[i] == nullptr) continue;
    if (const auto shape = StaticShapeOf(*node.inputs[i])) facts[i].shape = DecodeDims(*shape);
    const Tensor constant(node.inputs[i]->small_constant);
    if (constant && schema.input(i).read_by_rule) facts[i].elements = IntegersOf(constant);
  }
  return facts;
}

// A kernel as set up for one node: the state of its step.
class NodeKernel {
 public:
  static Status Compile(const OperatorSchema& schema, const SetupFunction& set_up,
                        const TenonNode& node, Builder& builder) {
    auto kernel = std::make_unique<NodeKernel>();
    TENON_TRY(kernel->node_, CheckedNode::Make(schema, node));
    kernel->static_facts_ = StaticFactsOf(schema, node);
    TENON_TRY(const ShapeContext shapes, ShapeContext::Solve(kernel->node_, kernel->static_facts_));
    SetupContext setup(shapes, node, builder);
    TENON_TRY(kernel->function_, set_up(setup));
    kernel->scratch_ = std::move(setup.scratch_);
    for (size_t i = 0; i < node.output_count; ++i) {
      if (shapes.has_output(i) && schema.output(i).from_run) kernel->shapes_from_run_ = true;
    }

    Step step = StepFor(node, {});
    step.inputs = std::move(setup.inputs_);
    step.shapes_from_run = kernel->shapes_from_run_;
    step.prepare = [kernel = std::move(kernel)](PrepareContext& context) {
      return kernel->MakeTask(context);
    };
    return builder.AddStep(std::move(step));
  }

 private:
  using OutputShapes = std::vector<std::pair<size_t, Shape>>;

  std::vector<InputFacts> FactsOf(const PrepareContext& context) const {
    std::vector<InputFacts> facts = static_facts_;  // They stand for the inputs that were packed.
    for (size_t i = 0; i < facts.size(); ++i) {
      const Tensor input = context.input(i);
      if (!input) continue;
      facts[i].shape = DecodeDims(input.shape());
      if (node_.schema->input(i).read_by_rule) facts[i].elements = IntegersOf(input);
    }
    return facts;
  }

  Result<Task> MakeTask(PrepareContext& context) const {
    TENON_TRY(ShapeContext shapes, ShapeContext::Solve(node_, FactsOf(context)));
    // The ABI has a step make all of its outputs or none. The kernel makes only those that it must.
    OutputShapes to_allocate;
    for (size_t i = 0; i < shapes.output_count(); ++i) {
      if (!shapes.has_output(i) || node_.schema->output(i).from_run) continue;
      TENON_TRY(Shape shape, shapes.KnownOutputShape(i));
      if (shapes_from_run_) {
        to_allocate.emplace_back(i, std::move(shape));
      } else {
        context.SetOutputShape(i, shape);
      }
    }
    if (scratch_) {
      const int64_t size = scratch_(shapes, context.thread_count()).value();
      if (size < 0) return InvalidArgument("the size of its scratch is negative or unknown");
      context.SetScratchSize(size);
    }
    return [this, shapes = std::move(shapes),
            to_allocate = std::move(to_allocate)](RunContext& run) -> Status {
      KernelContext kernel(shapes, run);
      for (const auto& [i, shape] : to_allocate) {
        TENON_CHECK(kernel.AllocateOutput(i, shape).status());
      }
      return (*function_)(kernel);
    };
  }

  CheckedNode node_;
  std::vector<InputFacts> static_facts_;
  std::optional<KernelFunction> function_;
  ScratchRule scratch_;
  bool shapes_from_run_ = false;
};

}  // namespace detail
}  // namespace tenon::plugin
