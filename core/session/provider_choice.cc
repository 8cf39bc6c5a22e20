#include "session/provider_choice.h"

#include <algorithm>

#include "base/log.h"
#include "cache/cache.h"
#include "host/registry.h"

namespace tenon::core {
namespace {

// A provider with files of its own has an option of this name. The user's value comes later, and
// wins.
ProviderRequest WithCache(ProviderRequest request, Cache* cache) {
  constexpr std::string_view kOption = "cache";
  if (cache == nullptr) return request;
  const Result<const TenonPlugin*> plugin = OpenProvider(request.name);
  if (!plugin.ok()) return request;
  const TenonProviderFactory& factory = *(*plugin)->provider;
  for (const TenonOption* option : std::span(factory.options, factory.option_count)) {
    if (option->name != kOption || option->type != TENON_OPTION_TEXT) continue;
    request.options.emplace(request.options.begin(), kOption, cache->FolderFor((*plugin)->name));
  }
  return request;
}

}  // namespace

Result<ProviderChoice> ChooseProviders(const SessionOptions& options, Cache* cache) {
  ProviderChoice choice;
  for (const ProviderRequest& request : options.providers) {
    TENON_TRY(choice.offered.emplace_back(), Provider::Create(WithCache(request, cache)));
    choice.forbids_fallback = choice.offered.back()->forbids_fallback();
    if (choice.forbids_fallback) break;
  }
  choice.forbids_fallback |= options.forbid_fallback;
  if (choice.offered.empty() && (choice.forbids_fallback || options.fallback.empty())) {
    return InvalidArgument("expected at least one provider, since there is no fallback");
  }
  choice.all = choice.offered;
  const bool listed = std::ranges::any_of(
      choice.offered, [&](const auto& provider) { return provider->name() == options.fallback; });
  if (listed || options.fallback.empty()) return choice;

  // Nobody asked for it, so a session that has other providers can do without.
  auto fallback = Provider::Create({options.fallback});
  if (!fallback.ok()) {
    if (choice.offered.empty()) return std::move(fallback).status();
    Log(choice.forbids_fallback ? TENON_LOG_INFO : TENON_LOG_WARNING, "session",
        "going on without a fallback: " + fallback.status().message());
    return choice;
  }
  choice.all.push_back(*fallback);
  if (!choice.forbids_fallback) choice.offered.push_back(*fallback);
  return choice;
}

void CheckExclusions(const Providers& providers, const std::vector<NodeInfo>& nodes) {
  for (const auto& provider : providers) {
    for (const Exclusion& exclusion : provider->exclusions()) {
      const auto is_covered = [&](const NodeInfo& node) {
        return exclusion.Covers(node.name, node.domain, node.op_type);
      };
      if (std::ranges::any_of(nodes, is_covered)) continue;
      Log(TENON_LOG_WARNING, provider->name(),
          exclusion.Describe() + " matches no node of the model");
    }
  }
}

}  // namespace tenon::core
