// What the files of this folder share.
#pragma once

#include <tenon/plugin/graph.h>

#include "api.h"
#include "base/abi_error.h"
#include "graph/graph.h"

struct OrtOpAttr : tenon::core::Attribute {};

struct OrtLogger {
  tenon::core::LogSettings settings;
};

namespace tenon::capi {

// An operator's inputs, or its outputs.
struct Parameters {
  struct One {
    ElementType type;  // Undefined if any will do.
    bool is_optional;
    bool is_on_host;  // For an input.
  };

  // The one that a node's operand of that index stands for.
  const One& operator[](size_t operand) const { return list[std::min(operand, list.size() - 1)]; }
  bool Repeats(size_t operand) const { return is_variadic && operand + 1 >= list.size(); }
  bool Allows(size_t operand) const { return is_variadic || operand < list.size(); }

  std::vector<One> list;
  // These concern the last one.
  bool is_variadic = false;
  bool is_homogeneous = true;
  size_t least_repeats = 1;
};

// An OrtCustomOp as one session has it.
struct Definition {
  OrtCustomOp functions;  // Null where its version has none.
  const OrtCustomOp* op;
  Parameters inputs;
  Parameters outputs;
  std::map<size_t, size_t> aliases;  // From outputs to inputs.
  OrtLogger logger;
  Settings config;
};

// A node of a custom operator.
struct KernelFacts {
  struct Operand {
    core::DeclaredValue declared;  // With no name if it is left out.
    OrtValue constant;
  };

  std::shared_ptr<const Definition> definition;
  std::string name;
  std::string domain;
  std::string op_type;
  int32_t version;
  std::vector<OrtOpAttr> attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  core::Site site;
};

// Stands where the host calls, since a program's functions may throw.
template <class F>
TenonError* Guarded(F function) noexcept {
  try {
    return core::ToError(function());
  } catch (...) {
    return core::ToError(StatusFromException());
  }
}

// ---- attributes.cc
Result<std::vector<OrtOpAttr>> CopyAttributes(const TenonNode& node);
// Null if there is none of that name.
const OrtOpAttr* FindAttribute(const std::vector<OrtOpAttr>& attributes, std::string_view name);

// ---- inference.cc
// A symbol gets a name made of its number.
core::DeclaredType Declare(const TenonType& type);
// As TenonOperator::infer.
Status InferOutputs(const Definition& definition, const TenonNode& node, TenonInference& inference);

// ---- kernel.cc
// As TenonKernel::compile.
Status CompileKernel(std::shared_ptr<const Definition> definition, const TenonNode& node,
                     TenonBuilder& builder);
// Waits for the work that the kernel has queued, if it has a stream.
Status AwaitKernel(const OrtKernelContext& context);

}  // namespace tenon::capi

struct OrtKernelInfo {
  std::shared_ptr<const tenon::capi::KernelFacts> facts;
};
