// Lets sessions share the weights that they have in common.
#pragma once

#include <unordered_map>

#include "base/mutex.h"
#include "memory/value.h"

namespace tenon::core {

// Weights are matched by their bytes, so it does not matter which model, name or provider they come
// from. Any thread may call.
class WeightStore {
 public:
  // An equal tensor, in the memory of an earlier one if there was one. Neither may be written.
  Value Share(Value tensor);
  // Lets go of what no session uses.
  void DropUnused();

 private:
  Mutex mutex_;
  std::unordered_multimap<size_t, Value> by_hash_;
};

}  // namespace tenon::core
