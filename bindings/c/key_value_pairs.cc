// The pairs in which newer calls pass options. These have no status, so a bad argument changes
// nothing.
#include "api.h"

namespace {

// Needs no memory if the lists have room for every entry.
void ListEntries(OrtKeyValuePairs& pairs) {
  pairs.keys.clear();
  pairs.values.clear();
  for (const auto& [key, value] : pairs.entries) {
    pairs.keys.push_back(key.c_str());
    pairs.values.push_back(value.c_str());
  }
}

}  // namespace

OrtKeyValuePairs::OrtKeyValuePairs(const tenon::capi::Settings& given)
    : entries(given.begin(), given.end()) {
  ListEntries(*this);
}

namespace tenon::capi {

void CreateKeyValuePairs(OrtKeyValuePairs** out) noexcept {
  if (out != nullptr) *out = new (std::nothrow) OrtKeyValuePairs;
}

void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) noexcept { delete pairs; }

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  if (pairs == nullptr || key == nullptr || *key == '\0' || value == nullptr) return;
  try {
    pairs->keys.reserve(pairs->entries.size() + 1);
    pairs->values.reserve(pairs->entries.size() + 1);
    pairs->entries.insert_or_assign(key, value);
  } catch (const std::bad_alloc&) {
    return;
  }
  ListEntries(*pairs);
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (GetKeyValue(pairs, key) == nullptr) return;
  pairs->entries.erase(pairs->entries.find(key));
  ListEntries(*pairs);
}

const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (pairs == nullptr || key == nullptr) return nullptr;
  const auto entry = pairs->entries.find(key);
  return entry != pairs->entries.end() ? entry->second.c_str() : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys,
                      const char* const** values, size_t* count) noexcept {
  if (keys == nullptr || values == nullptr || count == nullptr) return;
  *keys = pairs != nullptr ? pairs->keys.data() : nullptr;
  *values = pairs != nullptr ? pairs->values.data() : nullptr;
  *count = pairs != nullptr ? pairs->keys.size() : 0;
}

}  // namespace tenon::capi
