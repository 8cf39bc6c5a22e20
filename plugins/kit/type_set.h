// The element types that a provider's operators take.
#pragma once

#include <tenon/plugin/type_set.h>

namespace tenon::kit {

using plugin::ExpectType;
using plugin::ForType;

// A set that also says how an operator comes to take its types.
class TypeSet : public plugin::TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(ElementType type) : plugin::TypeSet(type) {}
  constexpr explicit TypeSet(plugin::TypeSet types, unsigned flags = 0)
      : plugin::TypeSet(types), flags_(flags) {}

  constexpr TypeSet operator|(TypeSet other) const {
    return TypeSet(plugin::TypeSet::operator|(other), flags_ | other.flags_);
  }

  // See kHalvesViaFloat32.
  constexpr TypeSet ViaFloat32() const { return TypeSet(*this, flags_ | kViaFloat32); }
  constexpr bool via_float32() const { return (flags_ & kViaFloat32) != 0; }
  // For an operator whose inputs and outputs may also be sequences, maps and optionals.
  constexpr TypeSet OrContainers() const { return TypeSet(*this, flags_ | kContainers); }
  constexpr bool has_containers() const { return (flags_ & kContainers) != 0; }

 private:
  static constexpr unsigned kViaFloat32 = 1;
  static constexpr unsigned kContainers = 2;

  unsigned flags_ = 0;
};

template <class... T>
inline constexpr TypeSet kTypes{plugin::kTypes<T...>};

inline constexpr TypeSet kAnyType{plugin::kAnyType};
inline constexpr TypeSet kWholeBytes{TypeSet::OfAtLeast(8)};
inline constexpr TypeSet kHalves = TypeSet(ElementType::kFloat16) | ElementType::kBfloat16;
// For an operator with no 16-bit kernels: WidenHalves casts around its nodes, so that its lowering
// sees float32 wherever the model has float16 or bfloat16.
inline constexpr TypeSet kHalvesViaFloat32 = kHalves.ViaFloat32();
inline constexpr TypeSet kFloats = kTypes<float, double> | kHalvesViaFloat32;
inline constexpr TypeSet kIntegers =
    kTypes<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>;
inline constexpr TypeSet kNumbers = kFloats | kIntegers;

// ForType over the C++ types behind kNumbers, and any more that are given.
template <class... More, class F>
auto ForNumber(ElementType type, F choose) {
  return ForType<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                 uint64_t, More...>(type, choose);
}

}  // namespace tenon::kit
