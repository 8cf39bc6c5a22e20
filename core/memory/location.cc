#include "memory/location.h"

#include <forward_list>

#include "base/mutex.h"

namespace tenon::core {

// Both are still there while the process exits.

const Location& Location::Host() {
  static const auto* const host = new Location("host", 0);
  return *host;
}

const Location& Location::OnDevice(std::string_view name, int32_t index) {
  struct Known {
    Mutex mutex;
    std::forward_list<Location> locations;
  };
  static auto* const known = new Known;
  const std::lock_guard lock(known->mutex);
  for (const Location& location : known->locations) {
    if (location.name_ == name && location.index_ == index) return location;
  }
  return known->locations.emplace_front(std::string(name), index);
}

std::string Location::Describe() const {
  return is_host() ? name_ : name_ + ":" + std::to_string(index_);
}

}  // namespace tenon::core
