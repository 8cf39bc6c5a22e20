// Takes a model through all the stages before its first run.
#pragma once

#include "graph/import.h"
#include "session/explanation.h"
#include "session/provider_choice.h"

namespace tenon::core {

struct Built {
  Program program;
  Explanation explanation;
  Charge structure;  // An estimate for those two, without their tensors.
};

// Takes the model's graph, and brings its description in line with the options. Their execution
// must have a pool. `cache` is optional.
Result<Built> Build(Model& model, const ProviderChoice& providers, const SessionOptions& options,
                    Cache* cache);

// As the Session::Create that takes a node. Its outputs are yet to be added, by `output_names`.
Model ModelOfNode(Node node, std::span<const Value> inputs,
                  const std::vector<std::string>& output_names);

}  // namespace tenon::core
