// Arithmetic on sizes that may not be known yet, so that one shape rule serves load and run.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/format.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace tenon::plugin {

// A number; or, while a model loads, perhaps a symbol or nothing at all. A result is unknown if an
// operand is. Overflow and division by zero throw, which fails the load or the run.
class Dim {
 public:
  constexpr Dim() = default;  // Unknown.
  constexpr Dim(int64_t number) : value_(number), known_(true) {}

  // From an entry of TenonType::dims.
  static constexpr Dim Decode(int64_t code) {
    Dim dim(code);
    dim.known_ = code >= 0;
    return dim;
  }

  constexpr bool known() const { return known_; }
  // The number if it is known, and otherwise the code for TenonType::dims.
  constexpr int64_t value() const { return value_; }

  // Each is false while it cannot be decided. So a check reads: if (a.Exceeds(b)) return error.
  constexpr bool Is(int64_t number) const { return known_ && value_ == number; }
  constexpr bool Differs(Dim other) const { return other.known_ && known_ && !Is(other.value_); }
  constexpr bool Exceeds(Dim other) const {
    return known_ && other.known_ && value_ > other.value_;
  }

  friend Dim operator+(Dim a, Dim b) {
    if (a.Is(0) || b.Is(0)) return a.Is(0) ? b : a;
    if (!a.known_ || !b.known_) return {};
    int64_t sum = 0;
    if (__builtin_add_overflow(a.value_, b.value_, &sum)) Undefined(a, "+", b);
    return sum;
  }

  friend Dim operator-(Dim a, Dim b) { return a + b * -1; }

  friend Dim operator*(Dim a, Dim b) {
    if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
    if (!a.known_ || !b.known_) return {};
    int64_t product = 0;
    if (__builtin_mul_overflow(a.value_, b.value_, &product)) Undefined(a, "*", b);
    return product;
  }

  // Rounds down, also below zero.
  friend Dim operator/(Dim a, Dim b) {
    if (b.Is(1) || b.Is(-1)) return a * b;
    if (!a.known_ || !b.known_) return {};
    if (b.value_ == 0) Undefined(a, "/", b);
    const bool rounded_up = a.value_ % b.value_ != 0 && (a.value_ < 0) != (b.value_ < 0);
    return a.value_ / b.value_ - (rounded_up ? 1 : 0);
  }

 private:
  [[noreturn]] static void Undefined(Dim a, std::string_view operation, Dim b) {
    throw std::range_error(
        Format("expected a size that fits 64 bits, found {} {} {}", a.value_, operation, b.value_));
  }

  int64_t value_ = TENON_UNKNOWN;
  bool known_ = false;
};

using DimList = std::vector<Dim>;

}  // namespace tenon::plugin
