#include "memory/weight_store.h"

namespace tenon::core {
namespace {

std::string_view BytesOf(const Value& tensor) { return {tensor.data<char>(), tensor.byte_size()}; }

}  // namespace

Value WeightStore::Share(Value tensor) {
  if (!tensor.holds_numbers() || tensor.is_borrowed() || !tensor.location().is_host())
    return tensor;
  const size_t hash = std::hash<std::string_view>()(BytesOf(tensor));
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    const Value& earlier = entry->second;
    // Packed weights count on this. A program's own tensor need not have it.
    const bool is_aligned = reinterpret_cast<uintptr_t>(earlier.data()) % TENON_ALIGNMENT == 0;
    if (is_aligned && BytesOf(earlier) == BytesOf(tensor)) {
      return earlier.View(tensor.type(), tensor.shape(), 0);
    }
  }
  return by_hash_.emplace(hash, std::move(tensor))->second;
}

void WeightStore::DropUnused() {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_hash_, [](const auto& entry) { return entry.second.IsSoleOwner(); });
}

}  // namespace tenon::core
