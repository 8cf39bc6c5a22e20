#include "host/operator_catalog.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "host/graph_view.h"
#include "host/registry.h"
#include "host/struct_sizes.h"

namespace tenon::core {
namespace {

class Inference final : public InferCall {
 public:
  explicit Inference(size_t output_count) : types_(output_count) {}

  Status SetOutputType(size_t output, const TenonType& type) override {
    if (output >= types_.size()) return InvalidModel("the node lacks output {}", output);
    TENON_TRY(types_[output], Read(type, /*depth=*/0));
    return {};
  }

  std::vector<Type> TakeTypes() { return std::move(types_); }

 private:
  static Result<Type> Read(const TenonType& abi, int depth) {
    constexpr int kMaxNesting = 8;
    if (abi.kind < TENON_KIND_TENSOR || abi.kind > TENON_KIND_OPTIONAL || depth > kMaxNesting) {
      return Misuse("an output's type is of no known kind");
    }
    Type type{static_cast<ValueKind>(abi.kind), static_cast<ElementType>(abi.element_type)};
    if (!type.is_tensor()) {
      TENON_CHECK(CheckStruct(abi.item));
      TENON_TRY(type.item.emplace_back(), Read(*abi.item, depth + 1));
    } else if (BitsOf(type.element_type) == 0 || (abi.rank > 0 && abi.dims == nullptr)) {
      return Misuse("an output's type lacks its element type or its dimensions");
    } else if (abi.rank >= 0 && std::cmp_less_equal(abi.rank, kMaxRank)) {
      type.dims.emplace(abi.dims, abi.dims + abi.rank);
    }
    return type;
  }

  std::vector<Type> types_;
};

Result<std::vector<Type>> InferWith(const TenonOperator& op, const Graph& graph, const Node& node) {
  GraphView view(graph);
  Inference inference(node.outputs.size());
  TENON_CHECK(inference.Finish(op.infer(op.state, view.View(node), &inference)));
  std::vector<Type> types = inference.TakeTypes();
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.outputs[i] != kNoValue && !types[i].is_defined()) {
      return InvalidModel("the operator's definition has no output {}", i);
    }
  }
  return types;
}

Status CheckAgreement(const TenonOperator& op, const Graph& graph, const Node& node) {
  TENON_TRY(const std::vector<Type> types, InferWith(op, graph, node));
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.outputs[i] == kNoValue) continue;
    const Type& expected = graph.values[node.outputs[i]].type;
    if (SameType(expected, types[i])) continue;
    return InvalidModel("output {}: expected {}, but it would give {}", i,
                        Describe(WithoutShape(expected)), Describe(WithoutShape(types[i])));
  }
  return {};
}

const TenonKernel* KernelFor(const TenonOperator& op, const std::string& provider) {
  for (const TenonKernel* kernel : std::span(op.kernels, op.kernel_count)) {
    if (CanonicalProviderName(kernel->provider) == provider) return kernel;
  }
  return nullptr;
}

// The providers for which both have a kernel.
std::string CommonProviders(const TenonOperator& a, const TenonOperator& b) {
  std::string list;
  for (const TenonKernel* kernel : std::span(a.kernels, a.kernel_count)) {
    const std::string provider = CanonicalProviderName(kernel->provider);
    if (KernelFor(b, provider) != nullptr) AppendItem(list, provider);
  }
  return list;
}

}  // namespace

PluginOperators::PluginOperators(const Providers& providers,
                                 std::span<const TenonPlugin* const> own_libraries)
    : own_libraries_(own_libraries) {
  for (const TenonPlugin* library : own_libraries) Add(*library);
  for (const auto& provider : providers) Add(provider->plugin());
}

void PluginOperators::Add(const TenonPlugin& plugin) {
  // A session may list a provider twice.
  if (!plugins_.insert(&plugin).second) return;
  for (const TenonOperator* op : std::span(plugin.operators, plugin.operator_count)) {
    by_name_.emplace(OperatorName(op->domain, op->op_type), Definition{op, &plugin});
  }
}

bool PluginOperators::OpenLibraries() {
  if (!std::exchange(may_open_libraries_, false)) return false;
  const size_t before = by_name_.size();
  for (const TenonPlugin* library : OpenOperatorLibraries()) Add(*library);
  return by_name_.size() > before;
}

std::vector<PluginOperators::Definition> PluginOperators::Definitions(const std::string& domain,
                                                                      const std::string& op_type,
                                                                      int64_t opset) const {
  std::vector<Definition> newest;
  for (auto [it, end] = by_name_.equal_range(OperatorName(domain, op_type)); it != end; ++it) {
    const int32_t version = it->second.op->since_version;
    if (it->second.op->domain != domain || version > opset) continue;
    if (!newest.empty() && version > newest[0].op->since_version) newest.clear();
    if (newest.empty() || version == newest[0].op->since_version) newest.push_back(it->second);
  }
  return newest;
}

void PluginOperators::WarnOfRivals(std::span<const Definition> definitions) {
  for (size_t later = 1; later < definitions.size(); ++later) {
    const auto& [op, loser] = definitions[later];
    for (const auto& [rival, winner] : definitions.first(later)) {
      const std::string providers = CommonProviders(*rival, *op);
      if (winner == loser || providers.empty() || !warned_of_.insert(op).second) continue;
      Log(TENON_LOG_WARNING, "operators",
          Format("the libraries \"{}\" and \"{}\" both define {} (version {}) for {}; \"{}\" is "
                 "used, since it comes first in the search order. Remove the one that you do not "
                 "want, or register the other by its path",
                 winner->name, loser->name, OperatorName(op->domain, op->op_type),
                 op->since_version, providers, winner->name));
    }
  }
}

std::optional<int32_t> PluginOperators::Find(const std::string& domain, const std::string& op_type,
                                             int64_t opset) {
  std::vector<Definition> definitions = Definitions(domain, op_type, opset);
  if (definitions.empty() && OpenLibraries()) definitions = Definitions(domain, op_type, opset);
  if (definitions.empty()) return std::nullopt;
  WarnOfRivals(definitions);
  return definitions[0].op->since_version;
}

Result<std::vector<Type>> PluginOperators::Infer(const Graph& graph, const Node& node) {
  const std::vector<Definition> definitions = Definitions(node.domain, node.op_type, node.version);
  Result<std::vector<Type>> first = InferWith(*definitions[0].op, graph, node);
  for (const auto& [op, plugin] : std::span(definitions).subspan(1)) {
    if (first.ok() || plugin != definitions[0].plugin) break;
    if (auto types = InferWith(*op, graph, node); types.ok()) return types;
  }
  return first;
}

Result<const TenonKernel*> PluginOperators::FindKernel(const Graph& graph, const Node& node,
                                                       const std::string& provider) {
  const std::vector<Definition> definitions = Definitions(node.domain, node.op_type, node.version);
  // Find is never asked about an operator that ONNX defines.
  WarnOfRivals(definitions);
  const TenonPlugin* refuser = nullptr;
  Status refusal;
  for (const auto& [op, plugin] : definitions) {
    const TenonKernel* kernel = KernelFor(*op, provider);
    if (kernel == nullptr || (refuser != nullptr && plugin != refuser)) continue;
    const Status agreement = CheckAgreement(*op, graph, node);
    if (agreement.ok()) return kernel;
    if (refuser == nullptr) refusal = agreement.In("library \"{}\"", plugin->name);
    refuser = plugin;
  }
  if (refuser != nullptr) return refusal;
  return nullptr;
}

bool PluginOperators::IsOwn(const Node& node) const {
  if (own_libraries_.empty()) return false;
  const std::vector<Definition> definitions = Definitions(node.domain, node.op_type, node.version);
  return !definitions.empty() && std::ranges::count(own_libraries_, definitions[0].plugin) > 0;
}

std::string_view PluginOperators::LibraryOf(const TenonKernel* kernel) const {
  for (const auto& [name, definition] : by_name_) {
    const std::span kernels(definition.op->kernels, definition.op->kernel_count);
    if (std::ranges::count(kernels, kernel) > 0) return definition.plugin->name;
  }
  return {};
}

}  // namespace tenon::core
