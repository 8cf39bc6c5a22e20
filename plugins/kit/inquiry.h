// How a provider that wraps a vendor's compiler chooses its nodes.
#pragma once

#include <tenon/plugin/provider.h>

#include <functional>
#include <span>

namespace tenon::kit {

// Succeeds if the compiler takes the nodes at these indices together. Otherwise it says why not.
using Question = std::function<Status(std::span<const size_t> nodes)>;

// A compiler answers for a model as a whole, and its reader may give up at a node that it cannot
// convert. So the nodes to blame are found by halving. Most models need one question.
Status SelectByAsking(std::span<const size_t> candidates, const Question& question,
                      plugin::Selection& selection);

}  // namespace tenon::kit
