// Sets of element types, and the way from a type at run time to one in C++.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/types.h>

#include <cstdint>

namespace tenon::plugin {

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(ElementType type)
      : bits_(BitsOf(type) != 0 ? uint64_t{1} << static_cast<int>(type) : 0) {}

  // Every type that this release knows and whose elements have at least that many bits.
  static constexpr TypeSet OfAtLeast(size_t bits) {
    TypeSet set;
    for (int number = 0; number < 64; ++number) {
      const auto type = static_cast<ElementType>(number);
      if (BitsOf(type) >= bits) set = set | type;
    }
    return set;
  }

  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  constexpr bool Has(ElementType type) const { return (bits_ & TypeSet(type).bits_) != 0; }
  // Bit n stands for element type n.
  constexpr uint64_t bits() const { return bits_; }

 private:
  uint64_t bits_ = 0;
};

template <class... T>
inline constexpr TypeSet kTypes = (TypeSet() | ... | kElementTypeOf<T>);
inline constexpr TypeSet kAnyType = TypeSet::OfAtLeast(1);

// Fails unless `types` has `type`, with a message that lists them.
[[gnu::noinline]] inline Status ExpectType(ElementType type, TypeSet types) {
  if (types.Has(type)) return {};
  std::string names;
  for (auto known = ElementType::kFloat32; kAnyType.Has(known);
       known = static_cast<ElementType>(static_cast<int>(known) + 1)) {
    if (types.Has(known)) AppendItem(names, NameOf(known));
  }
  const bool several = (types.bits() & (types.bits() - 1)) != 0;
  return InvalidModel("expected {}{}, found {}", several ? "one of " : "", names, type);
}

// Returns choose.operator()<T>() for the T that `type` names, or fails if it is not listed:
//
//   TENON_TRY(auto loop, ForType<float, double>(type, []<class T>() { return &Loop<T>; }));
//
// All instances of `choose` return one type. Keep it small, since each T compiles it again.
template <class First, class... Rest, class F>
auto ForType(ElementType type, F choose) -> Result<decltype(choose.template operator()<First>())> {
  std::optional<decltype(choose.template operator()<First>())> chosen;
  if (type == kElementTypeOf<First>) chosen.emplace(choose.template operator()<First>());
  ((type == kElementTypeOf<Rest> ? void(chosen.emplace(choose.template operator()<Rest>()))
                                 : void()),
   ...);
  if (!chosen) return NotImplemented("there is no kernel for {}", type);
  return *std::move(chosen);
}

}  // namespace tenon::plugin
