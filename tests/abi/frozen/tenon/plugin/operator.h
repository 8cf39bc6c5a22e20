// An operator as the ABI has it, in C++. library.h makes one from a schema; write one by hand for
// what a schema cannot say, such as sequences, or several steps for one node.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/builder.h>

#include <functional>
#include <optional>
#include <vector>

namespace tenon::plugin {

// Records the types of a node's outputs.
class Inference {
 public:
  explicit Inference(TenonInference* raw) : raw_(raw) {}

  void SetOutput(size_t output, const TenonType& type) {
    detail::host->set_output_type(raw_, output, &type);
  }
  // `shape` is as in TenonType::dims, or empty if the rank is unknown.
  void SetOutput(size_t output, ElementType type, std::optional<Dims> shape) {
    SetOutput(output, {.struct_size = sizeof(TenonType),
                       .kind = TENON_KIND_TENSOR,
                       .element_type = static_cast<TenonElementType>(type),
                       .rank = shape ? static_cast<int64_t>(shape->size()) : TENON_UNKNOWN,
                       .dims = shape ? shape->data() : nullptr});
  }

 private:
  TenonInference* raw_;
};

// As TenonKernel.
struct Kernel {
  const char* provider;
  std::function<Status(const TenonNode& node, Builder& builder)> compile;
};

// As TenonOperator.
struct OperatorDefinition {
  const char* domain;
  const char* op_type;
  int32_t since_version = 1;
  std::function<Status(const TenonNode& node, Inference& inference)> infer;
  std::vector<Kernel> kernels;
};

namespace detail {

// Owns an OperatorDefinition and the C tables that lead to it.
class OperatorAdapter {
 public:
  explicit OperatorAdapter(OperatorDefinition definition) : definition_(std::move(definition)) {
    for (Kernel& kernel : definition_.kernels) {
      kernels_.push_back({sizeof(TenonKernel), kernel.provider, &kernel, Compile});
    }
    for (const TenonKernel& kernel : kernels_) kernel_pointers_.push_back(&kernel);
    table_ = {.struct_size = sizeof(TenonOperator),
              .domain = definition_.domain,
              .op_type = definition_.op_type,
              .since_version = definition_.since_version,
              .state = &definition_,
              .infer = Infer,
              .kernel_count = kernels_.size(),
              .kernels = kernel_pointers_.data()};
  }
  OperatorAdapter(const OperatorAdapter&) = delete;

  const TenonOperator* table() const { return &table_; }

 private:
  static TenonError* Infer(void* state, const TenonNode* node, TenonInference* raw) {
    Inference inference(raw);
    return Guard([&] { return static_cast<OperatorDefinition*>(state)->infer(*node, inference); });
  }

  static TenonError* Compile(void* state, const TenonNode* node, TenonBuilder* raw) {
    Builder builder(raw);
    return Guard([&] { return static_cast<Kernel*>(state)->compile(*node, builder); });
  }

  OperatorDefinition definition_;
  std::vector<TenonKernel> kernels_;
  std::vector<const TenonKernel*> kernel_pointers_;
  TenonOperator table_{};
};

}  // namespace detail
}  // namespace tenon::plugin
