// The providers of a session, from what the user asked for.
#pragma once

#include "host/provider.h"
#include "session/session.h"

namespace tenon::core {

struct ProviderChoice {
  Providers offered;  // Those that are offered nodes, in order of preference.
  // Those, and the fallback even where it is forbidden: it still defines operators and folds.
  Providers all;
  bool forbids_fallback = false;
};

Result<ProviderChoice> ChooseProviders(const SessionOptions& options, Cache* cache);

// Warns of each exclusion that covers no node, since that is most likely a misspelling.
void CheckExclusions(const Providers& providers, const std::vector<NodeInfo>& nodes);

}  // namespace tenon::core
