// A provider as configured for one session, and its device.
#pragma once

#include <tenon/plugin.h>

#include <memory>
#include <string>
#include <vector>

#include "host/provider_request.h"
#include "memory/allocator.h"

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

 private:
  Provider() = default;

  std::string name_;
  const TenonPlugin* plugin_ = nullptr;
  const TenonProvider* table_ = nullptr;
};

// In order of preference.
using Providers = std::vector<std::shared_ptr<const Provider>>;

// The device of a provider that has one. It keeps the provider alive. Any thread may call.
class Device final : public Allocator {
 public:
  // Owns a stream. The device must outlive it.
  using Stream = std::shared_ptr<void>;

  explicit Device(std::shared_ptr<const Provider> provider);

  // Whether values and streams of this device serve `other` too.
  bool IsSameAs(const TenonDevice& other) const;

  Result<void*> Allocate(size_t size) override;
  void Free(void* address) noexcept override;

  Result<Stream> CreateStream() const;
  Status Synchronize(void* stream) const;
  // Ordered with the stream's other work. If one side is the host, it is complete on return.
  Status Copy(void* stream, TenonCopyDirection direction, void* destination, const void* source,
              size_t size) const;

 private:
  std::shared_ptr<const Provider> provider_;
  const TenonDevice& table_;
};

}  // namespace tenon::core
