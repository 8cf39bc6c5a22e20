// A provider as configured for one session.
#pragma once

#include <tenon/plugin.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/thread.h"
#include "host/exclusions.h"
#include "host/provider_request.h"

namespace tenon::core {

class Provider {
 public:
  // Opens the plugin, checks the options, and fails with the cause if it cannot run here.
  static Result<std::shared_ptr<const Provider>> Create(const ProviderRequest& request);
  ~Provider();

  const std::string& name() const { return name_; }
  const TenonPlugin& plugin() const { return *plugin_; }
  const TenonProvider& table() const { return *table_; }
  bool is_reference() const { return (plugin_->provider->flags & TENON_PROVIDER_REFERENCE) != 0; }
  bool computes_shapes() const {
    return (plugin_->provider->flags & TENON_PROVIDER_COMPUTES_SHAPES) != 0;
  }

  // Whether this is a forked child in which the provider must not be called.
  bool is_lost_in_fork() const { return first_use_ && first_use_->has_forked(); }
  Status CheckNotLostInFork() const;

  // From the options that every provider has.
  bool forbids_fallback() const { return forbids_fallback_; }
  const std::vector<Exclusion>& exclusions() const { return exclusions_; }

 private:
  Provider() = default;
  Status Instantiate(const ProviderRequest& request);

  std::string name_;
  const TenonPlugin* plugin_ = nullptr;
  const TenonProvider* table_ = nullptr;
  std::optional<ForkWatch> first_use_;  // Of its plugin, if that has TENON_PROVIDER_LOST_IN_FORK.
  bool forbids_fallback_ = false;
  std::vector<Exclusion> exclusions_;
};

// In order of preference.
using Providers = std::vector<std::shared_ptr<const Provider>>;

}  // namespace tenon::core
