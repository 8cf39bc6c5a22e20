// A node's attributes, by name and kind.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/result.h>
#include <tenon/plugin/tensor.h>

#include <optional>
#include <string>
#include <vector>

namespace tenon::plugin {

// Borrows the node's attributes, so it is for select, compile and infer: keep what the getters
// return instead. A getter fails if the attribute is of another kind, or missing with no fallback.
class Attributes {
 public:
  Attributes() = default;
  [[gnu::noinline]] explicit Attributes(const TenonNode& node)
      : all_(node.attributes, node.attributes + node.attribute_count) {}

  bool Has(std::string_view name) const { return Find(name) != nullptr; }

  // Borrows `attribute`, which hides any other of its name.
  void Set(const TenonAttribute* attribute) { all_.insert(all_.begin(), attribute); }

  Result<int64_t> Int(std::string_view name, std::optional<int64_t> fallback = {}) const {
    if (fallback && !Has(name)) return *fallback;
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_INT, "an integer"));
    return found->ints[0];
  }

  Result<bool> Bool(std::string_view name, bool fallback) const {
    TENON_TRY(const int64_t number, Int(name, fallback ? 1 : 0));
    return number != 0;
  }

  Result<float> Float(std::string_view name, std::optional<float> fallback = {}) const {
    if (fallback && !Has(name)) return *fallback;
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_FLOAT, "a float"));
    return found->floats[0];
  }

  Result<std::string> String(std::string_view name,
                             std::optional<std::string_view> fallback = {}) const {
    if (fallback && !Has(name)) return std::string(*fallback);
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_STRING, "a string"));
    return std::string(found->strings[0].data, found->strings[0].size);
  }

  Result<plugin::Tensor> Tensor(std::string_view name) const {
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_TENSOR, "a tensor"));
    return plugin::Tensor(found->tensors[0]);
  }

  // A list that is missing is empty; Has tells the two apart.
  Result<std::vector<int64_t>> Ints(std::string_view name) const {
    if (!Has(name)) return std::vector<int64_t>();
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_INTS, "a list of integers"));
    return std::vector<int64_t>(found->ints, found->ints + found->count);
  }

  Result<std::vector<float>> Floats(std::string_view name) const {
    if (!Has(name)) return std::vector<float>();
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_FLOATS, "a list of floats"));
    return std::vector<float>(found->floats, found->floats + found->count);
  }

  Result<std::vector<std::string>> Strings(std::string_view name) const {
    std::vector<std::string> strings;
    if (!Has(name)) return strings;
    TENON_TRY(const auto* found, Require(name, TENON_ATTRIBUTE_STRINGS, "a list of strings"));
    for (const TenonString& text : std::span(found->strings, found->count)) {
      strings.emplace_back(text.data, text.size);
    }
    return strings;
  }

 private:
  const TenonAttribute* Find(std::string_view name) const {
    for (const TenonAttribute* attribute : all_) {
      if (name == attribute->name) return attribute;
    }
    return nullptr;
  }

  [[gnu::noinline]] Result<const TenonAttribute*> Require(std::string_view name,
                                                          TenonAttributeKind kind,
                                                          std::string_view expected) const {
    const TenonAttribute* found = Find(name);
    if (found != nullptr && found->kind == kind) return found;
    return InvalidModel("attribute \"{}\": expected {}, found {}", name, expected,
                        found != nullptr ? "another kind" : "none");
  }

  std::vector<const TenonAttribute*> all_;
};

}  // namespace tenon::plugin
