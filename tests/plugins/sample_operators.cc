// An operator library, in the domain "sample", that uses all that a schema and a kernel may.
// docs/writing-operators.md quotes it.
#include <tenon/plugin/library.h>

#include <cmath>
#include <stdexcept>

namespace {

using namespace tenon;
using namespace tenon::plugin;

constexpr TypeSet kFloat = kTypes<float>;

// y = factor * x + added, on threads. It throws at a NaN.
Operator Scale(const char* op_type, int32_t version, const char* provider, float added) {
  return Operator("sample", op_type, version)
      .Input("x", kFloat, "[...]")
      .Output("y", kFloat, "[...]")
      .Attribute<float>("factor")
      .Kernel(provider, [added](KernelContext& run) {
        const auto x = run.input<float>(0);
        const auto y = run.output<float>(0);
        const float factor = run.attribute<float>("factor");
        return run.pool().For(std::ssize(x), [&](int64_t i, int64_t) {
          if (std::isnan(x[i])) throw std::domain_error("met a NaN");
          y[i] = factor * x[i] + added;
        });
      });
}

// The number of times that the step has been prepared and, in this frame, run.
Operator Count() {
  struct Runs : FrameState {
    int64_t count = 0;
  };
  return Operator("sample", "Count")
      .Input("x", kAnyType)
      .Output("counts", kTypes<int64_t>, "[2]")
      .Kernel("cpu", [](SetupContext& setup) {
        const auto prepares = std::make_shared<int64_t>(0);
        setup.SetScratch([=](const ShapeContext&, int64_t) { return ++*prepares; });
        return [=](KernelContext& run) {
          run.output<int64_t>(0)[0] = *prepares;
          run.output<int64_t>(0)[1] = ++run.frame_state<Runs>().count;
        };
      });
}

// The positive elements as text, and perhaps how many they are.
Operator Describe() {
  return Operator("sample", "Describe")
      .Input("x", kFloat)
      .Output("words", ElementType::kString, "[?]")
      .OptionalOutput("count", kTypes<int64_t>, "[]")
      .Kernel("cpu", [](KernelContext& run) -> Status {
        std::vector<std::string> words;
        for (const float x : run.input<float>(0)) {
          if (x > 0) words.push_back(Format("the number {} is positive", x));
        }
        TENON_TRY(const auto y, run.AllocateOutput<TenonString>(0, {std::ssize(words)}));
        for (size_t i = 0; i < y.size(); ++i) {
          TENON_TRY(y[i], run.CopyText(words[i]));
        }
        if (run.has_output(1)) run.output<int64_t>(1)[0] = std::ssize(words);
        return {};
      });
}

// The lengths of strings, in the element type that `to` names.
Operator Length() {
  return Operator("sample", "Length")
      .Input("text", ElementType::kString, "[...]")
      .Output("length", kTypes<int32_t, float>, "[...]")
      .TypeFrom("length", "to")
      .Attribute<int64_t>("to", TENON_INT32)
      .Kernel("cpu", [](SetupContext& setup) {
        return ForType<int32_t, float>(setup.output_type(0), []<class T>() -> KernelFunction {
          return [](KernelContext& run) {
            T* length = run.output<T>(0).data();
            for (const TenonString& text : run.input<TenonString>(0)) {
              *length++ = TextOf(text).size();
            }
          };
        });
      });
}

constexpr TypeVariable T{kTypes<float, int32_t>};

// Vectors one after another, `times` over.
Operator Join() {
  return Operator("sample", "Join")
      .Input("times", kTypes<int32_t, int64_t>, "[]")
      .VariadicInput("parts", T, "[?]")
      .Output("joined", T)
      .ReadByRule("times")
      .ShapeRule([](ShapeContext& shapes) -> Status {
        Dim length = 0;
        for (size_t i = 1; i < shapes.input_count(); ++i) {
          length = length + shapes.input_shape(i)[0];
        }
        if (length.Is(0)) return InvalidArgument("expected an element, found none");
        shapes.SetOutputShape(0, {length * shapes.element(0, 0)});
        return {};
      })
      .Kernel("cpu", [](KernelContext& run) {
        const auto joined = run.output<uint32_t>(0);  // Both types are copied as their bits.
        for (auto next = joined.begin(); next != joined.end();) {
          for (size_t i = 1; i < run.input_count(); ++i) {
            for (const uint32_t bits : run.input<uint32_t>(i)) *next++ = bits;
          }
        }
      });
}

// Each output gets a copy of x.
Operator Copies() {
  return Operator("sample", "Copies")
      .Input("x", T, "[...]")
      .VariadicOutput("copies", T, "[...]", kOptional)
      .Kernel("cpu", [](KernelContext& run) {
        const auto x = run.input<uint32_t>(0);
        for (size_t i = 0; i < run.output_count(); ++i) {
          if (run.has_output(i)) std::copy(x.begin(), x.end(), run.output<uint32_t>(i).begin());
        }
      });
}

// The median of each weighted window. The weights are packed in reverse, as in a convolution.
Result<KernelFunction> SetUpMedian(SetupContext& setup) {
  const auto reverse = [](Tensor weights, std::span<float> packed) {
    const auto w = weights.elements<float>();
    std::reverse_copy(w.begin(), w.end(), packed.begin());
  };
  TENON_TRY(const float* w, setup.Pack<float>(1, "reversed", setup.dim("window"), reverse));
  setup.SetScratch([](const ShapeContext& shapes, int64_t threads) {
    return shapes.dim("window") * threads * sizeof(float);
  });
  return [w](KernelContext& run) {
    const int64_t window = run.dim("window"), stride = run.dim("stride");
    const auto x = run.input<float>(0), bias = run.input<float>(2);
    const auto y = run.output<float>(0);
    return run.pool().For(std::ssize(y), [&](int64_t i, int64_t worker) {
      float* values = run.scratch<float>() + worker * window;
      for (int64_t j = 0; j < window; ++j) values[j] = w[j] * x[i * stride + j];
      std::nth_element(values, values + window / 2, values + window);
      y[i] = values[window / 2] + (bias.empty() ? 0 : bias[i]);
    });
  };
}

Operator Median() {
  return Operator("sample", "Median")
      .Input("x", kFloat, "[length]")
      .Input("weights", kFloat, "[window]")
      .OptionalInput("bias", kFloat, "[(length - window) / stride + 1]")
      .Output("y", kFloat, "[(length - window) / stride + 1]")
      .Attribute<int64_t>("stride", 1)
      .ShapeRule([](ShapeContext& shapes) {
        const bool fits =
            !Dim(1).Exceeds(shapes.dim("window")) && !Dim(1).Exceeds(shapes.dim("stride"));
        return fits ? Status() : InvalidArgument("expected a window and a stride of 1 or more");
      })
      .Kernel("cpu", SetUpMedian);
}

// Its attributes, one of each kind, as text.
Operator Recite() {
  return Operator("sample", "Recite")
      .Output("text", ElementType::kString, "?")
      .Attribute<std::string>("word", "none")
      .Attribute<std::vector<int64_t>>("ints", {1, 2})
      .Attribute<std::vector<float>>("floats", {0.5f})
      .Attribute<std::vector<std::string>>("words", {})
      .Attribute<TensorAttribute>("table", {})
      .Choice("mode", {"slow", "fast"})
      .Kernel("cpu", [](KernelContext& run) -> Status {
        std::string text =
            Format("{} {} {}", run.attribute<std::string>("word"), run.choice("mode"),
                   Dims(run.attribute<std::vector<int64_t>>("ints")));
        for (const float x : run.attribute<std::vector<float>>("floats")) text += Format(" {}", x);
        for (const auto& word : run.attribute<std::vector<std::string>>("words")) {
          text += " " + word;
        }
        if (run.has_attribute("table")) {
          text += Format(" {}", run.attribute<TensorAttribute>("table").elements<int64_t>());
        }
        TENON_TRY(const auto y, run.AllocateOutput<TenonString>(0, {}));
        TENON_TRY(y[0], run.CopyText(text));
        return {};
      });
}

// A kernel with the mistake that `fault` names.
Operator Careless() {
  return Operator("sample", "Careless")
      .Input("x", kFloat, "[n]")
      .Output("y", kFloat, "[n]")
      .Choice("fault", {"element", "attribute", "kind", "size"})
      .Kernel("cpu", [](KernelContext& run) {
        const int fault = run.choice("fault");
        if (fault == 0) run.input<int32_t>(0);
        if (fault == 1) run.attribute<float>("beta");
        if (fault == 2) run.attribute<float>("fault");
        if (fault == 3) run.dim("m");
      });
}

// A schema has only tensors, so the two operators on sequences are written against the ABI.

// A sequence of its inputs.
Status RunGather(RunContext& run) {
  std::vector<const TenonValue*> items(run.input_count());
  for (size_t i = 0; i < items.size(); ++i) items[i] = run.input(i).raw();
  return run.SetOutput(0, {.struct_size = sizeof(TenonValue),
                           .kind = TENON_KIND_SEQUENCE,
                           .item_count = items.size(),
                           .items = items.data()});
}

// The last member of a sequence.
Status RunLast(RunContext& run) {
  const TenonValue& sequence = *run.input(0).raw();
  return run.SetOutput(0, *sequence.items[sequence.item_count - 1]);
}

Kernel LateKernel(Status (*run)(RunContext&)) {
  return {"cpu", [run](const TenonNode& node, Builder& builder) {
            Step step = StepFor(node, [run](PrepareContext&) -> Result<Task> { return run; });
            step.shapes_from_run = true;
            return builder.AddStep(std::move(step));
          }};
}

Status InferGather(const TenonNode& node, Inference& inference) {
  const TenonType member{sizeof(TenonType), TENON_KIND_TENSOR, node.inputs[0]->type->element_type,
                         TENON_UNKNOWN};
  inference.SetOutput(
      0, {.struct_size = sizeof(TenonType), .kind = TENON_KIND_SEQUENCE, .item = &member});
  return {};
}

Status InferLast(const TenonNode& node, Inference& inference) {
  inference.SetOutput(0, *node.inputs[0]->type->item);
  return {};
}

}  // namespace

TENON_PLUGIN(plugin, "sample", "1.0") {
  plugin.AddOperator(Scale("Scale", 1, "cpu", 0));
  plugin.AddOperator(Scale("Scale", 3, "cpu", 2));
  plugin.AddOperator(Scale("OnGpu", 1, "cuda", 0));
  for (const auto define : {Count, Describe, Length, Join, Copies, Median, Recite, Careless}) {
    plugin.AddOperator(define());
  }
  plugin.AddOperator({"sample", "Gather", 1, InferGather, {LateKernel(RunGather)}});
  plugin.AddOperator({"sample", "Last", 1, InferLast, {LateKernel(RunLast)}});
}
