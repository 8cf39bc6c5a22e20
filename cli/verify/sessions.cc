#include "verify/sessions.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "error.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli::verify {
namespace {

// A value is held as each side computed it, and twice more on its way into the reference.
constexpr double kCopies = 4;
// Sizes are known only once values have been seen, so batches start small and grow.
constexpr size_t kFirstBatch = 32;
constexpr size_t kBatchGrowth = 4;

size_t BytesOf(const Array& array) {
  size_t bytes = array.bytes.size();
  for (const Array& item : array.items) bytes += BytesOf(item);
  return bytes;
}

SessionOptions WithOutputs(std::span<const std::string> names) {
  SessionOptions options;
  for (const std::string& name : names) options.AddOutput(name);
  return options;
}

}  // namespace

Sessions::Sessions(const ModelFlags& tested, const std::string& against, double memory)
    : tested_(tested), memory_(memory) {
  try {
    SessionOptions().AppendProviders(against);
  } catch (const Error& error) {
    Fail<UsageError>("--against: {}", error.what());
  }
  RegisterPlugins(std::exchange(tested_.plugins, {}));
  // Opening the reference clears the variable.
  if (const char* list = std::getenv("TENON_PROVIDERS"); list != nullptr && *list != '\0') {
    if (!tested_.providers) tested_.providers = list;
  }
  reference_ = tested_;
  reference_.providers = against;
  reference_.no_optimize = true;
  // So that a bad file is not blamed on the reference.
  InspectModel(tested_.path);
  {
    const Session reference = OpenReference({});
    graph_.emplace(reference);
    reference_providers_ = reference.providers();
  }
  untouched_ = OpenSession(tested_);
  model_ = untouched_->info();
  for (const ArgumentInfo& output : model_.outputs) outputs_.insert(output.name);
  providers_ = untouched_->providers();
  nodes_ = untouched_->Explain();
  steps_ = untouched_->steps();
}

Arrays Sessions::RunTested(std::span<const std::string> names) {
  std::optional<Session> session = std::exchange(untouched_, std::nullopt);
  const auto is_output = [&](const std::string& name) { return IsOutput(name); };
  if (!std::ranges::all_of(names, is_output)) session.reset();
  if (!session) session = OpenSession(tested_, WithOutputs(names));
  return Run(*session, names);
}

Arrays Sessions::RunReference(std::span<const std::string> names, const Arrays& replaced) {
  SessionOptions options = WithOutputs(names);
  for (const auto& [name, array] : replaced) {
    if (array.is_tensor()) options.ReplaceValue(name, ToValue(array));
  }
  const Session session = OpenReference(std::move(options));
  try {
    return Run(session, names);
  } catch (const Error& error) {
    Fail<ReferenceError>("the reference ({}) failed: {}", *reference_.providers, error.what());
  }
}

std::span<const std::string> Sessions::Batch(std::span<const std::string> names) const {
  const size_t most = std::max(kFirstBatch, kBatchGrowth * most_values_);
  const double fit = std::clamp<double>(memory_ / kCopies / mean_bytes_, 1, most);
  return names.first(std::min(static_cast<size_t>(fit), names.size()));
}

Session Sessions::OpenReference(SessionOptions options) const {
  try {
    return OpenSession(reference_, std::move(options));
  } catch (const Error& error) {
    Fail<ReferenceError>("the reference ({}, which --against changes) cannot load the model: {}",
                         *reference_.providers, error.what());
  }
}

Arrays Sessions::Run(const Session& session, std::span<const std::string> names) {
  Arrays arrays;
  if (names.empty()) return arrays;
  std::vector<Value> values = session.Run(inputs_, names);
  double bytes = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    bytes += BytesOf(arrays[names[i]] = ToArray(values[i]));
    values[i] = Value();
  }
  most_values_ = std::max(most_values_, names.size());
  mean_bytes_ = std::max(mean_bytes_, bytes / names.size());
  return arrays;
}

}  // namespace tenon::cli::verify
