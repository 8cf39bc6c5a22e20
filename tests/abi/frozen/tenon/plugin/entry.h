// The entry point of a plugin written in C++. In exactly one of its files:
//
//   TENON_PLUGIN(plugin, "example", "1.0") {
//     plugin.SetProvider({.list_devices = ListDevices, .create = Create});
//   }
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/operator.h>
#include <tenon/plugin/provider.h>

#include <memory>
#include <vector>

namespace tenon::plugin {

// What a plugin offers.
class Plugin {
 public:
  Plugin(const char* name, const char* version, void (*describe)(Plugin&))
      : table_{sizeof(TenonPlugin), TENON_ABI_VERSION, name, version} {
    describe(*this);
  }

  void SetProvider(ProviderDefinition definition) {
    factory_ = std::make_unique<detail::FactoryAdapter>(std::move(definition));
    table_.provider = factory_->table();
  }

  void AddOperator(OperatorDefinition definition) {
    operators_.push_back(std::make_unique<detail::OperatorAdapter>(std::move(definition)));
    operator_tables_.push_back(operators_.back()->table());
    table_.operator_count = operator_tables_.size();
    table_.operators = operator_tables_.data();
  }

  const TenonPlugin* table() const { return &table_; }

 private:
  TenonPlugin table_;
  std::unique_ptr<detail::FactoryAdapter> factory_;
  std::vector<std::unique_ptr<detail::OperatorAdapter>> operators_;
  std::vector<const TenonOperator*> operator_tables_;
};

}  // namespace tenon::plugin

// The Plugin is never destroyed, because sessions may be released while the process exits.
#define TENON_PLUGIN(parameter, name, version)                                                    \
  static void DescribeTenonPlugin(::tenon::plugin::Plugin&);                                      \
  TenonError* GetExecutionProviderApi(uint32_t, const TenonHost* host,                            \
                                      const TenonPlugin** table) {                                \
    if (::tenon::plugin::detail::host != host) ::tenon::plugin::detail::host = host;              \
    return ::tenon::plugin::detail::Guard([&] {                                                   \
      static const auto* offer = new ::tenon::plugin::Plugin(name, version, DescribeTenonPlugin); \
      *table = offer->table();                                                                    \
    });                                                                                           \
  }                                                                                               \
  static void DescribeTenonPlugin(::tenon::plugin::Plugin& parameter)
