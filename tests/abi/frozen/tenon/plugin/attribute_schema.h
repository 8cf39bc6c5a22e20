// The attributes that an operator declares, and a node's values for them.
#pragma once

#include <tenon/plugin/attributes.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon::plugin {

// A tensor of numbers that an attribute holds.
struct TensorAttribute {
  // T is not checked against `type`.
  template <class T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  ElementType type = ElementType::kUndefined;
  Shape shape;
  std::vector<std::byte> bytes;
};

namespace detail {

// Only the field of `kind` is set. A std::variant would slow every library's build.
struct AttributeValue {
  TenonAttributeKind kind = 0;
  int64_t integer = 0;
  float number = 0;
  std::string text;
  std::vector<int64_t> integers;
  std::vector<float> numbers;
  std::vector<std::string> texts;
  TensorAttribute tensor;

  // The C++ types that an attribute may have.
  using Self = AttributeValue;
  static auto FieldOf(int64_t*) { return std::pair(TENON_ATTRIBUTE_INT, &Self::integer); }
  static auto FieldOf(float*) { return std::pair(TENON_ATTRIBUTE_FLOAT, &Self::number); }
  static auto FieldOf(std::string*) { return std::pair(TENON_ATTRIBUTE_STRING, &Self::text); }
  static auto FieldOf(std::vector<int64_t>*) {
    return std::pair(TENON_ATTRIBUTE_INTS, &Self::integers);
  }
  static auto FieldOf(std::vector<float>*) {
    return std::pair(TENON_ATTRIBUTE_FLOATS, &Self::numbers);
  }
  static auto FieldOf(std::vector<std::string>*) {
    return std::pair(TENON_ATTRIBUTE_STRINGS, &Self::texts);
  }
  static auto FieldOf(TensorAttribute*) { return std::pair(TENON_ATTRIBUTE_TENSOR, &Self::tensor); }

  template <class T>
  static AttributeValue Of(T content) {
    const auto [kind, field] = FieldOf(&content);
    AttributeValue value{kind};
    value.*field = std::move(content);
    return value;
  }
};

struct DeclaredAttribute {
  const char* name;
  AttributeValue value;  // The default, until Read.
  bool required = false;
  std::vector<std::string_view> choices;  // Of a string; empty if any will do.
  bool given = false;

  Status Read(const Attributes& node) {
    given = node.Has(name);
    if (!given) {
      return required ? InvalidModel("attribute \"{}\": is required, but was left out", name)
                      : Status();
    }
    switch (value.kind) {
      case TENON_ATTRIBUTE_INT:
        return Assign(value.integer, node.Int(name));
      case TENON_ATTRIBUTE_FLOAT:
        return Assign(value.number, node.Float(name));
      case TENON_ATTRIBUTE_INTS:
        return Assign(value.integers, node.Ints(name));
      case TENON_ATTRIBUTE_FLOATS:
        return Assign(value.numbers, node.Floats(name));
      case TENON_ATTRIBUTE_STRINGS:
        return Assign(value.texts, node.Strings(name));
      case TENON_ATTRIBUTE_STRING:
        return ReadText(value.text, node);
      default:
        return ReadTensor(value.tensor, node);
    }
  }

 private:
  template <class T>
  static Status Assign(T& slot, Result<T> result) {
    TENON_TRY(slot, std::move(result));
    return {};
  }

  Status ReadText(std::string& slot, const Attributes& node) {
    TENON_TRY(slot, node.String(name));
    if (choices.empty() || std::count(choices.begin(), choices.end(), slot) > 0) return {};
    std::string expected;
    for (const std::string_view choice : choices) AppendItem(expected, choice);
    return InvalidModel("attribute \"{}\": expected one of {}, found \"{}\"", name, expected, slot);
  }

  Status ReadTensor(TensorAttribute& slot, const Attributes& node) {
    TENON_TRY(const Tensor tensor, node.Tensor(name));
    if (tensor.type() == ElementType::kString) {
      return InvalidModel("attribute \"{}\": expected a tensor of numbers, found strings", name);
    }
    const auto* bytes = tensor.data<std::byte>();
    slot = {tensor.type(), ToShape(tensor.shape()), {bytes, bytes + tensor.byte_size()}};
    return {};
  }
};

using AttributeList = std::vector<DeclaredAttribute>;

inline const DeclaredAttribute* FindAttribute(const AttributeList& list, std::string_view name) {
  for (const DeclaredAttribute& attribute : list) {
    if (name == attribute.name) return &attribute;
  }
  return nullptr;
}

// A copy of `declared` with the node's values.
inline Result<AttributeList> ReadAttributes(AttributeList declared, const TenonNode& node) {
  for (const TenonAttribute* attribute : std::span(node.attributes, node.attribute_count)) {
    // ONNX keeps names with two underscores for the notes of tools.
    const std::string_view name = attribute->name;
    if (name.starts_with("__") || FindAttribute(declared, name) != nullptr) continue;
    std::string names;
    for (const DeclaredAttribute& known : declared) AppendItem(names, known.name);
    return InvalidModel("unknown attribute \"{}\"; the operator has {}", name,
                        names.empty() ? "none" : names);
  }
  const Attributes attributes(node);
  for (DeclaredAttribute& attribute : declared) TENON_CHECK(attribute.Read(attributes));
  return declared;
}

}  // namespace detail

// A node's attributes, checked and with their defaults. To ask for one that the schema lacks, or as
// another type than it has there, throws.
class AttributeValues {
 public:
  explicit AttributeValues(const detail::AttributeList& list) : list_(&list) {}

  // Valid for as long as the kernel's functions may be called.
  template <class T>
  const T& attribute(std::string_view name) const {
    const auto [kind, field] = detail::AttributeValue::FieldOf(static_cast<T*>(nullptr));
    const detail::AttributeValue& value = Find(name).value;
    if (value.kind == kind) return value.*field;
    throw std::logic_error(Format("attribute \"{}\" is read as another type than its own", name));
  }

  // False if the default stands in for it.
  bool has_attribute(std::string_view name) const { return Find(name).given; }

  // The position of a Choice among its values, as an integer or an enum.
  template <class T = int>
  T choice(std::string_view name) const {
    const auto& choices = Find(name).choices;
    const auto found = std::find(choices.begin(), choices.end(), attribute<std::string>(name));
    return static_cast<T>(found - choices.begin());
  }

 private:
  const detail::DeclaredAttribute& Find(std::string_view name) const {
    if (const auto* found = detail::FindAttribute(*list_, name)) return *found;
    throw std::logic_error(Format("attribute \"{}\" is read, but not declared", name));
  }

  const detail::AttributeList* list_;
};

}  // namespace tenon::plugin
