#include "host/provider.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <span>

#include "base/abi_error.h"
#include "base/mutex.h"
#include "base/text.h"
#include "host/registry.h"
#include "host/struct_sizes.h"

namespace tenon::core {
namespace {

Result<std::string> CheckedValue(const TenonOption& option, const std::string& value) {
  if (option.type == TENON_OPTION_BOOL) {
    const std::string lower = LowerCase(value);
    if (lower == "1" || lower == "true") return "1";
    if (lower == "0" || lower == "false") return "0";
    return InvalidArgument("expected true or false, found \"{}\"", value);
  }
  if (option.type == TENON_OPTION_INT) {
    int64_t number = 0;
    const char* end = value.data() + value.size();
    const auto parsed = std::from_chars(value.data(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      return InvalidArgument("expected an integer, found \"{}\"", value);
    }
  }
  return value;
}

// The options that every provider has, and that the host reads itself.
constexpr TenonOption kHostOptions[] = {
    {.name = "fallback", .type = TENON_OPTION_BOOL, .default_value = "true"},
    {.name = Exclusion::kOperatorsOption, .default_value = ""},
    {.name = Exclusion::kNodesOption, .default_value = ""},
};

// One value for each of the factory's options, and then for each of the host's.
Result<std::vector<std::string>> OptionValues(const TenonProviderFactory& factory,
                                              const ProviderRequest& request) {
  std::vector<const TenonOption*> options(factory.options, factory.options + factory.option_count);
  const auto find = [&](std::string_view name) {
    return std::ranges::find_if(options, [&](const TenonOption* known) {
      return name == known->name || (known->alias != nullptr && name == known->alias);
    });
  };
  for (const TenonOption& option : kHostOptions) {
    if (find(option.name) != options.end())
      return Misuse("the option \"{}\" is the host's", option.name);
    options.push_back(&option);
  }
  std::vector<std::string> values;
  std::string names;
  for (const TenonOption* option : options) {
    values.emplace_back(option->default_value);
    AppendItem(names,
               option->alias ? Format("{} (or {})", option->name, option->alias) : option->name);
  }
  for (const auto& [name, value] : request.options) {
    const auto option = find(name);
    if (option == options.end()) {
      return InvalidArgument("unknown option \"{}\"; its options are: {}", name, names);
    }
    values[option - options.begin()] = value;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    TENON_TRY(values[i],
              CheckedValue(*options[i], values[i]).In("option \"{}\"", options[i]->name));
  }
  return values;
}

Status CheckFunctions(const TenonProvider& table) {
  if (!table.select || !table.compile) return Misuse("the provider lacks a function");
  const TenonDevice* device = table.device;
  if (device == nullptr) return {};
  TENON_CHECK(CheckStruct(device));
  const bool complete = device->memory_name && device->allocate && device->free &&
                        device->create_stream && device->release_stream && device->copy &&
                        device->synchronize;
  if (!complete) return Misuse("the device lacks a name or a function");
  const auto all_or_none = [](const char* purpose, auto... functions) {
    if (((functions != nullptr) && ...) || ((functions == nullptr) && ...)) return Status();
    return Misuse("the device has some of the functions for {}, but not all", purpose);
  };
  TENON_CHECK(all_or_none("events", device->create_event, device->release_event,
                          device->record_event, device->wait_for_event));
  TENON_CHECK(all_or_none("the current device", device->enter, device->leave));
  return all_or_none("recordings", device->begin_recording, device->end_recording, device->replay,
                     device->release_recording);
}

ForkWatch FirstUseOf(const TenonPlugin* plugin) {
  struct Uses {
    Mutex mutex;
    std::map<const TenonPlugin*, ForkWatch> first;
  };
  static auto* const uses = new Uses;  // Still there while the process exits.
  const std::lock_guard lock(uses->mutex);
  return uses->first[plugin];
}

}  // namespace

Result<std::shared_ptr<const Provider>> Provider::Create(const ProviderRequest& request) {
  std::shared_ptr<Provider> provider(new Provider);
  provider->name_ = CanonicalProviderName(request.name);
  TENON_TRY(provider->plugin_, OpenProvider(request.name));
  if ((provider->plugin_->provider->flags & TENON_PROVIDER_LOST_IN_FORK) != 0) {
    provider->first_use_ = FirstUseOf(provider->plugin_);
  }
  TENON_CHECK(provider->CheckNotLostInFork());
  TENON_CHECK(provider->Instantiate(request).In("provider \"{}\"", provider->name_));
  return provider;
}

Status Provider::Instantiate(const ProviderRequest& request) {
  const TenonProviderFactory& factory = *plugin_->provider;
  TENON_TRY(const std::vector<std::string> values, OptionValues(factory, request));
  const auto for_host = std::span(values).subspan(factory.option_count);
  forbids_fallback_ = for_host[0] == "0";
  exclusions_ = ParseExclusions(Exclusion::kOperatorsOption, for_host[1]);
  for (Exclusion& exclusion : ParseExclusions(Exclusion::kNodesOption, for_host[2])) {
    exclusions_.push_back(std::move(exclusion));
  }

  std::vector<const char*> pointers(values.size());
  std::ranges::transform(values, pointers.begin(), [](const auto& value) { return value.c_str(); });
  const TenonProvider* table = nullptr;
  TENON_CHECK(FromError(factory.create(factory.state, pointers.data(), &table)));
  TENON_CHECK(CheckStruct(table));
  table_ = table;
  return CheckFunctions(*table_);
}

Status Provider::CheckNotLostInFork() const {
  if (!is_lost_in_fork()) return {};
  return Fail(ErrorCode::kUnavailable,
              "provider \"{}\" was in use before this process was forked, and its runtime does not "
              "survive that: make its first session after the fork, or spawn the workers",
              name_);
}

Provider::~Provider() {
  if (is_lost_in_fork()) return;
  if (table_ != nullptr && table_->release != nullptr) table_->release(table_->state);
}

}  // namespace tenon::core
