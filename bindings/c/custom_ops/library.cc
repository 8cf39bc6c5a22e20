#include "custom_ops/library.h"

#include <cstring>
#include <deque>

#include "custom_ops/definition.h"

namespace tenon::capi {
namespace {

// The struct ends where that of its version did.
OrtCustomOp FunctionsOf(const OrtCustomOp* op) {
  constexpr std::pair<uint32_t, size_t> kAdditions[] = {
      {8, offsetof(OrtCustomOp, GetInputCharacteristic)},
      {13, offsetof(OrtCustomOp, GetInputMemoryType)},
      {14, offsetof(OrtCustomOp, GetVariadicInputMinArity)},
      {16, offsetof(OrtCustomOp, CreateKernelV2)},
      {17, offsetof(OrtCustomOp, InferOutputShapeFn)},
      {18, offsetof(OrtCustomOp, GetMayInplace)}};
  size_t size = sizeof(OrtCustomOp);
  for (const auto& [version, start] : kAdditions) {
    if (op->version < version) size = std::min(size, start);
  }
  OrtCustomOp functions{};
  std::memcpy(&functions, op, size);
  return functions;
}

Result<Parameters> ReadParameters(const OrtCustomOp& functions, const OrtCustomOp* op,
                                  bool of_inputs) {
  const auto choose = [&](auto input, auto output) { return of_inputs ? input : output; };
  const auto type_of = choose(functions.GetInputType, functions.GetOutputType);
  const auto kind_of = choose(functions.GetInputCharacteristic, functions.GetOutputCharacteristic);
  const auto memory_of = of_inputs ? functions.GetInputMemoryType : nullptr;
  const size_t count = choose(functions.GetInputTypeCount, functions.GetOutputTypeCount)(op);
  Parameters parameters;
  for (size_t i = 0; i < count; ++i) {
    const auto kind = kind_of != nullptr ? kind_of(op, i) : INPUT_OUTPUT_REQUIRED;
    parameters.list.push_back({ToCore(type_of(op, i)), kind == INPUT_OUTPUT_OPTIONAL,
                               memory_of != nullptr && memory_of(op, i) != OrtMemTypeDefault});
    if (kind != INPUT_OUTPUT_VARIADIC) continue;
    if (i + 1 < count) {
      return Fail(ErrorCode::kFailed, "only its last {} may be variadic",
                  choose(+"input", +"output"));
    }
    parameters.is_variadic = true;
    if (const auto least =
            choose(functions.GetVariadicInputMinArity, functions.GetVariadicOutputMinArity)) {
      parameters.least_repeats = std::max(least(op), 0);
    }
    if (const auto same =
            choose(functions.GetVariadicInputHomogeneity, functions.GetVariadicOutputHomogeneity)) {
      parameters.is_homogeneous = same(op) != 0;
    }
  }
  return parameters;
}

std::map<size_t, size_t> ReadAliases(const OrtCustomOp& functions) {
  std::map<size_t, size_t> aliases;
  int* inputs = nullptr;
  int* outputs = nullptr;
  const size_t count =
      functions.GetAliasMap != nullptr ? functions.GetAliasMap(&inputs, &outputs) : 0;
  for (size_t i = 0; i < count; ++i) aliases[outputs[i]] = inputs[i];
  if (count > 0 && functions.ReleaseAliasMap != nullptr) functions.ReleaseAliasMap(inputs, outputs);
  return aliases;
}

Result<Definition> Define(const OrtCustomOp* op, const OrtSessionOptions& options) {
  const OrtCustomOp functions = FunctionsOf(op);
  if (!functions.GetInputType || !functions.GetInputTypeCount || !functions.GetOutputType ||
      !functions.GetOutputTypeCount || !(functions.CreateKernel || functions.CreateKernelV2) ||
      !(functions.KernelCompute || functions.KernelComputeV2)) {
    return InvalidArgument("it lacks one of the functions that every operator needs");
  }
  TENON_TRY(Parameters inputs, ReadParameters(functions, op, /*of_inputs=*/true));
  TENON_TRY(Parameters outputs, ReadParameters(functions, op, /*of_inputs=*/false));
  return Definition{functions,
                    op,
                    std::move(inputs),
                    std::move(outputs),
                    ReadAliases(functions),
                    {options.log},
                    options.config};
}

// The ABI's tables for one OrtCustomOp.
struct Entry {
  Entry(Definition defined, const std::string& domain_name, const char* name)
      : definition(std::make_shared<Definition>(std::move(defined))),
        domain(domain_name),
        op_type(name) {
    const OrtCustomOp& functions = definition->functions;
    const auto provider_of = functions.GetExecutionProviderType;
    const char* const given = provider_of != nullptr ? provider_of(definition->op) : nullptr;
    provider = given != nullptr ? PluginNameOf(given) : "cpu";
    kernel = {sizeof(TenonKernel), provider.c_str(), this, Compile};
    const int32_t start =
        functions.GetStartVersion != nullptr ? functions.GetStartVersion(definition->op) : 1;
    table = {
        sizeof(TenonOperator), domain.c_str(), op_type.c_str(), start, this, Infer, 1, kernels};
  }
  Entry(const Entry&) = delete;

  static TenonError* Infer(void* self, const TenonNode* node, TenonInference* inference) {
    return Guarded(
        [&] { return InferOutputs(*static_cast<Entry*>(self)->definition, *node, *inference); });
  }
  static TenonError* Compile(void* self, const TenonNode* node, TenonBuilder* builder) {
    return Guarded(
        [&] { return CompileKernel(static_cast<Entry*>(self)->definition, *node, *builder); });
  }

  std::shared_ptr<const Definition> definition;
  std::string domain;
  std::string op_type;
  std::string provider;
  TenonKernel kernel{};
  const TenonKernel* kernels[1] = {&kernel};
  TenonOperator table{};
};

struct Library : TenonPlugin {
  std::deque<Entry> entries;
  std::vector<const TenonOperator*> tables;
};

}  // namespace

Result<std::shared_ptr<const TenonPlugin>> MakeCustomLibrary(const OrtSessionOptions& options) {
  if (options.domains.empty()) return nullptr;
  auto library = std::make_shared<Library>();
  for (const auto& domain : options.domains) {
    for (const OrtCustomOp* op : domain->operators) {
      const char* const name = op->GetName != nullptr ? op->GetName(op) : nullptr;
      if (name == nullptr)
        return InvalidArgument("a custom operator of domain \"{}\" has no name", domain->name);
      TENON_TRY(
          Definition definition,
          Define(op, options).In("custom operator {}", core::OperatorName(domain->name, name)));
      library->tables.push_back(
          &library->entries.emplace_back(std::move(definition), domain->name, name).table);
    }
  }
  static_cast<TenonPlugin&>(*library) = {
      sizeof(TenonPlugin),    TENON_ABI_VERSION,     "custom", "", nullptr,
      library->tables.size(), library->tables.data()};
  return library;
}

}  // namespace tenon::capi
