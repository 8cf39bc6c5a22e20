#include "compare.h"

#include <algorithm>
#include <cmath>

#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

// Attention masks add -10000 or less to scores near 1, and must not set the scores' scale.
constexpr double kMask = -9000;

// Of the values that are finite and neither zero nor a mask.
double MeanMagnitude(const Array& array) {
  Number sum = 0;
  int64_t count = 0;
  for (int64_t i = 0, length = array.length(); i < length; ++i) {
    const double value = NearestDouble(array, i);
    if (!std::isfinite(value) || value == 0 || value <= kMask) continue;
    sum += std::fabs(value);
    ++count;
  }
  return count > 0 ? static_cast<double>(sum / count) : 0;
}

// How far element `index` is off, in a tensor of numbers.
double ErrorAt(const Array& actual, const Array& expected, int64_t index, bool is_integral) {
  // A double cannot tell all 64-bit integers apart.
  if (is_integral) return static_cast<double>(std::fabs(actual.Get(index) - expected.Get(index)));
  const double found = NearestDouble(actual, index);
  const double wanted = NearestDouble(expected, index);
  if (const double error = std::fabs(found - wanted); !std::isnan(error)) return error;
  return found == wanted || (std::isnan(found) && std::isnan(wanted)) ? 0 : INFINITY;
}

class Comparer {
 public:
  explicit Comparer(const Tolerance& tolerance) : tolerance_(tolerance) {}

  Comparison Take() { return std::move(result_); }

  void Add(const Array& actual, const Array& expected) {
    if (!result_.mismatch.empty()) return;
    if (Describe(actual) != Describe(expected)) {
      result_.mismatch =
          fmt::format("{}expected {}, found {}",
                      path_.empty() ? "" : fmt::format("member {}: ", ListText(path_)),
                      Describe(expected), Describe(actual));
    } else if (expected.is_tensor()) {
      AddTensor(actual, expected);
    } else {
      for (size_t i = 0; i < expected.items.size(); ++i) {
        path_.push_back(static_cast<int64_t>(i));
        Add(actual.items[i], expected.items[i]);
        path_.pop_back();
      }
    }
  }

 private:
  void AddTensor(const Array& actual, const Array& expected) {
    const int64_t length = expected.length();
    result_.count += length;
    if (actual.bytes == expected.bytes && actual.strings == expected.strings) return;
    const bool is_text = expected.type == ElementType::kString;
    const bool is_exact = is_text || IsIntegral(expected.type);
    const double scale = tolerance_.scaled && !is_text ? MeanMagnitude(expected) : 0;
    int64_t worst = -1;
    for (int64_t i = 0; i < length; ++i) {
      const double error = !is_text ? ErrorAt(actual, expected, i, is_exact)
                           : actual.strings[i] == expected.strings[i] ? 0
                                                                      : INFINITY;
      if (error == 0) continue;
      const double magnitude =
          std::isinf(error) ? 1 : std::max(std::fabs(NearestDouble(expected, i)), scale);
      const double allowed = is_exact ? 0 : tolerance_.absolute + tolerance_.relative * magnitude;
      if (error > allowed) ++result_.differing;
      const std::pair rank(error > allowed, allowed > 0 ? error / allowed : error);
      if (rank <= worst_rank_) continue;
      worst_rank_ = rank;
      worst = i;
      result_.error = error;
      result_.relative_error = magnitude > 0 ? error / magnitude : INFINITY;
    }
    if (worst >= 0) Locate(actual, expected, worst);
  }

  void Locate(const Array& actual, const Array& expected, int64_t index) {
    const auto text = [&](const Array& array) {
      return array.type == ElementType::kString ? Quoted(array.strings[index])
                                                : ExactText(array.type, array.Get(index));
    };
    result_.actual = text(actual);
    result_.expected = text(expected);
    const Shape place = expected.PlaceOf(index);
    result_.place = path_;
    result_.place.insert(result_.place.end(), place.begin(), place.end());
  }

  Tolerance tolerance_;
  Comparison result_;
  Shape path_;
  std::pair<bool, double> worst_rank_{false, 0};  // Whether it differs, and by how many tolerances.
};

}  // namespace

Tolerance DefaultTolerance(ElementType type) {
  using enum ElementType;
  switch (type) {
    case kFloat64:
    case kComplex128:
      return {1e-7, 1e-12, true};
    case kFloat32:
    case kComplex64:
      return {1e-3, 1e-6, true};
    case kFloat16:
      return {2e-2, 1e-4, true};
    case kBfloat16:
      return {1e-1, 1e-3, true};
    default:
      // The narrower floats are only stored, so a difference is a whole step, as with integers.
      return {0, 0, true};
  }
}

ElementType InnermostType(const Array& array) {
  return array.items.empty() ? array.type : InnermostType(array.items.back());
}

std::string Comparison::Text() const {
  if (!mismatch.empty()) return mismatch;
  if (identical()) return "identical";
  if (agrees())
    return fmt::format("agrees, off by {:.2g} (relative {:.2g})", error, relative_error);
  std::string text = fmt::format("{} of {} differ{}; at {} expected {}, found {}", differing, count,
                                 differing == 1 ? "s" : "", ListText(place), expected, actual);
  return std::isfinite(error) ? fmt::format("{} (off by {:.3g})", text, error) : text;
}

Json::Members Comparison::ToJson() const {
  if (!mismatch.empty()) return {{"agrees", false}, {"mismatch", mismatch}};
  Json worst(nullptr);
  if (!identical()) {
    worst = Json::Object({{"index", place},
                          {"actual", actual},
                          {"expected", expected},
                          {"error", error},
                          {"relative_error", relative_error}});
  }
  return {{"agrees", agrees()},
          {"mismatch", nullptr},
          {"count", count},
          {"differing", differing},
          {"worst", worst}};
}

Comparison Compare(const Array& actual, const Array& expected, const Tolerance& tolerance) {
  Comparer comparer(tolerance);
  comparer.Add(actual, expected);
  return comparer.Take();
}

}  // namespace tenon::cli
