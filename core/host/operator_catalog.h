// The operators that plugins define, for one session.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "graph/resolve.h"
#include "host/provider.h"

namespace tenon::core {

// Looks in the session's own libraries and in its providers first, and then in the operator
// libraries, in their search order. Those are opened only if the providers lack what is sought, so
// a model of standard operators opens none.
//
// A node gets the newest version that its opset allows, from whichever plugin. Of the plugins that
// have that version, the first gives the output types, and each provider gets the first kernel for
// it. So a library may add a kernel to another's operator. Where two have a kernel for the same
// provider, one warning says which is used.
class PluginOperators final : public OperatorCatalog {
 public:
  // Borrows `own_libraries`.
  explicit PluginOperators(const Providers& providers,
                           std::span<const TenonPlugin* const> own_libraries = {});

  std::optional<int32_t> Find(const std::string& domain, const std::string& op_type,
                              int64_t opset) override;
  Result<std::vector<Type>> Infer(const Graph& graph, const Node& node) override;

  // The kernel for `node` on the provider of that name, among the plugins open so far, or null.
  // A kernel counts on its own library's checks. So if that library rejects the node, or would give
  // other output types than the graph has, the result is a failure with the reason for the refusal.
  Result<const TenonKernel*> FindKernel(const Graph& graph, const Node& node,
                                        const std::string& provider);
  // Whether one of the session's own libraries defines it. Their kernels go before a provider's.
  bool IsOwn(const Node& node) const;
  // The name of the plugin that supplies a result of FindKernel.
  std::string_view LibraryOf(const TenonKernel* kernel) const;

  // Returns whether that added any.
  bool OpenLibraries();
  void KeepLibrariesClosed() { may_open_libraries_ = false; }

 private:
  struct Definition {
    const TenonOperator* op;
    const TenonPlugin* plugin;
  };

  void Add(const TenonPlugin& plugin);
  // Those of the newest version that `opset` allows, in the order in which they were added.
  std::vector<Definition> Definitions(const std::string& domain, const std::string& op_type,
                                      int64_t opset) const;
  void WarnOfRivals(std::span<const Definition> definitions);

  std::span<const TenonPlugin* const> own_libraries_;
  std::multimap<std::string, Definition> by_name_;
  std::set<const TenonPlugin*> plugins_;
  std::set<const TenonOperator*> warned_of_;
  bool may_open_libraries_ = true;
};

}  // namespace tenon::core
