// Attributes: a node's, and those that a kernel makes for CreateOp.
#include <algorithm>

#include "custom_ops/definition.h"
#include "host/value_view.h"

namespace tenon::capi {
namespace {

using core::AttributeKind;

struct Kind {
  OrtOpAttrType ort;
  AttributeKind core;
  const char* name;
};

constexpr Kind kKinds[] = {{ORT_OP_ATTR_INT, AttributeKind::kInt, "an integer"},
                           {ORT_OP_ATTR_INTS, AttributeKind::kInts, "integers"},
                           {ORT_OP_ATTR_FLOAT, AttributeKind::kFloat, "a float"},
                           {ORT_OP_ATTR_FLOATS, AttributeKind::kFloats, "floats"},
                           {ORT_OP_ATTR_STRING, AttributeKind::kString, "a string"},
                           {ORT_OP_ATTR_STRINGS, AttributeKind::kStrings, "strings"},
                           {ORT_OP_ATTR_TENSOR, AttributeKind::kTensor, "a tensor"}};
constexpr Kind kOtherKind{ORT_OP_ATTR_UNDEFINED, AttributeKind::kGraph, "another kind"};

template <class Key>
const Kind& FindKind(Key key, Key Kind::* member) {
  const auto* const found = std::ranges::find(kKinds, key, member);
  return found != std::end(kKinds) ? *found : kOtherKind;
}

Status Expect(const OrtOpAttr& attribute, OrtOpAttrType type, ErrorCode code) {
  const Kind& found = FindKind(attribute.kind, &Kind::core);
  if (found.ort == type && &found != &kOtherKind) return {};
  return Fail(code, "attribute \"{}\": expected {}, found {}", attribute.name,
              FindKind(type, &Kind::ort).name, found.name);
}

// Kernels ask for optional attributes, and take ORT_FAIL for an answer.
Result<const OrtOpAttr*> Get(const OrtKernelInfo& info, const char* name, OrtOpAttrType type) {
  const OrtOpAttr* const attribute = FindAttribute(info.facts->attributes, name);
  if (attribute == nullptr)
    return Fail(ErrorCode::kFailed, "the node has no attribute \"{}\"", name);
  TENON_CHECK(Expect(*attribute, type, ErrorCode::kFailed));
  return attribute;
}

template <class T>
Status FillArray(const std::vector<T>& numbers, T* buffer, size_t& count) {
  const size_t capacity = std::exchange(count, numbers.size());
  if (buffer == nullptr) return {};
  if (capacity < count)
    return InvalidArgument("buffer: expected room for {}, found {}", count, capacity);
  std::ranges::copy(numbers, buffer);
  return {};
}

// One string comes without a NUL, and each of a list with one.
std::string BytesOf(const OrtOpAttr& attribute) {
  std::string bytes;
  const auto append = [&](const auto& numbers) {
    for (const auto& number : numbers)
      bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  append(attribute.ints);
  append(attribute.floats);
  for (const std::string& text : attribute.strings) {
    bytes.append(text).append(attribute.kind == AttributeKind::kStrings ? 1 : 0, '\0');
  }
  return bytes;
}

}  // namespace

Result<std::vector<OrtOpAttr>> CopyAttributes(const TenonNode& node) {
  std::vector<OrtOpAttr> copies;
  for (const TenonAttribute* given : std::span(node.attributes, node.attribute_count)) {
    OrtOpAttr& copy = copies.emplace_back();
    copy.name = given->name;
    copy.kind = static_cast<AttributeKind>(given->kind);
    const auto is = [&](AttributeKind one, AttributeKind many) {
      return copy.kind == one || copy.kind == many;
    };
    for (size_t i = 0; i < given->count; ++i) {
      if (is(AttributeKind::kInt, AttributeKind::kInts)) copy.ints.push_back(given->ints[i]);
      if (is(AttributeKind::kFloat, AttributeKind::kFloats))
        copy.floats.push_back(given->floats[i]);
      if (is(AttributeKind::kString, AttributeKind::kStrings)) {
        copy.strings.emplace_back(given->strings[i].data, given->strings[i].size);
      }
      if (copy.kind != AttributeKind::kTensor) continue;
      TENON_TRY(copy.tensors.emplace_back(), core::CopyTensor(*given->tensors[i]));
    }
  }
  return copies;
}

const OrtOpAttr* FindAttribute(const std::vector<OrtOpAttr>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &OrtOpAttr::name);
  return found != attributes.end() ? &*found : nullptr;
}

// ---- Of a kernel's node -------------------------------------------------------------------------

Status KernelInfoGetAttributeAt(const OrtKernelInfo* info, size_t index, const OrtOpAttr** out) {
  TENON_REQUIRE(info, out);
  const std::vector<OrtOpAttr>& attributes = info->facts->attributes;
  *out = index < attributes.size() ? &attributes[index] : nullptr;
  return {};
}

Status KernelInfoGetAttribute_float(const OrtKernelInfo* info, const char* name, float* out) {
  TENON_REQUIRE(info, name, out);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_FLOAT));
  *out = attribute->floats[0];
  return {};
}

Status KernelInfoGetAttribute_int64(const OrtKernelInfo* info, const char* name, int64_t* out) {
  TENON_REQUIRE(info, name, out);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_INT));
  *out = attribute->ints[0];
  return {};
}

Status KernelInfoGetAttribute_string(const OrtKernelInfo* info, const char* name, char* buffer,
                                     size_t* size) {
  TENON_REQUIRE(info, name, size);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_STRING));
  return FillTextBuffer(attribute->strings[0], buffer, *size);
}

Status KernelInfoGetAttribute_tensor(const OrtKernelInfo* info, const char* name,
                                     OrtAllocator* allocator, OrtValue** out) {
  TENON_REQUIRE(info, name, allocator, out);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_TENSOR));
  TENON_TRY(const auto target, ToCore(*allocator));
  TENON_TRY(core::Value copy, CopyTensor(attribute->tensors[0], target));
  *out = new OrtValue{std::move(copy)};
  return {};
}

Status KernelInfoGetAttributeArray_float(const OrtKernelInfo* info, const char* name, float* buffer,
                                         size_t* count) {
  TENON_REQUIRE(info, name, count);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_FLOATS));
  return FillArray(attribute->floats, buffer, *count);
}

Status KernelInfoGetAttributeArray_int64(const OrtKernelInfo* info, const char* name,
                                         int64_t* buffer, size_t* count) {
  TENON_REQUIRE(info, name, count);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_INTS));
  return FillArray(attribute->ints, buffer, *count);
}

Status KernelInfoGetAttributeArray_string(const OrtKernelInfo* info, const char* name,
                                          OrtAllocator* allocator, char*** out, size_t* count) {
  TENON_REQUIRE(info, name, count);
  TENON_TRY(const OrtOpAttr* const attribute, Get(*info, name, ORT_OP_ATTR_STRINGS));
  *count = attribute->strings.size();
  if (out == nullptr) return {};
  TENON_REQUIRE(allocator);
  const std::vector<std::string_view> texts(attribute->strings.begin(), attribute->strings.end());
  return CopyTexts(texts, *allocator, *out);
}

// ---- By themselves ------------------------------------------------------------------------------

Status CreateOpAttr(const char* name, const void* data, int count, OrtOpAttrType type,
                    OrtOpAttr** out) {
  TENON_REQUIRE(name, out);
  if (count < 0) return InvalidArgument("count: expected at least 0, found {}", count);
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_TENSOR) count = 1;
  TENON_REQUIRE_ARRAY(data, count);
  OrtOpAttr attribute{{name, FindKind(type, &Kind::ort).core}};
  switch (type) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS:
      std::copy_n(static_cast<const int64_t*>(data), count, std::back_inserter(attribute.ints));
      break;
    case ORT_OP_ATTR_FLOAT:
    case ORT_OP_ATTR_FLOATS:
      std::copy_n(static_cast<const float*>(data), count, std::back_inserter(attribute.floats));
      break;
    case ORT_OP_ATTR_STRING:
      attribute.strings.emplace_back(static_cast<const char*>(data),
                                     static_cast<const char*>(data) + count);
      break;
    case ORT_OP_ATTR_STRINGS:
      for (const char* text : std::span(static_cast<const char* const*>(data), count)) {
        TENON_REQUIRE(text);
        attribute.strings.emplace_back(text);
      }
      break;
    default:
      return Fail(ErrorCode::kFailed,
                  "attribute \"{}\": expected numbers or strings, found type {}", name, int{type});
  }
  *out = new OrtOpAttr(std::move(attribute));
  return {};
}

void ReleaseOpAttr(OrtOpAttr* attribute) noexcept { delete attribute; }

Status ReadOpAttr(const OrtOpAttr* attribute, OrtOpAttrType type, void* buffer, size_t capacity,
                  size_t* size) {
  TENON_REQUIRE(attribute, size);
  *size = 0;
  if (type == ORT_OP_ATTR_TENSOR)
    return InvalidArgument("read a tensor with OpAttr_GetTensorAttributeAsOrtValue");
  TENON_CHECK(Expect(*attribute, type, ErrorCode::kInvalidArgument));
  const std::string bytes = BytesOf(*attribute);
  *size = bytes.size();
  if (buffer == nullptr) capacity = 0;
  if (capacity < *size)
    return InvalidArgument("buffer: expected {} bytes, found {}", *size, capacity);
  bytes.copy(static_cast<char*>(buffer), *size);
  // Programs for releases before 1.23 count on a NUL, and leave room for it.
  if (type == ORT_OP_ATTR_STRING && capacity > *size) static_cast<char*>(buffer)[*size] = '\0';
  return {};
}

Status OpAttr_GetType(const OrtOpAttr* attribute, OrtOpAttrType* out) {
  TENON_REQUIRE(attribute, out);
  *out = FindKind(attribute->kind, &Kind::core).ort;
  return {};
}

Status OpAttr_GetName(const OrtOpAttr* attribute, const char** out) {
  TENON_REQUIRE(attribute, out);
  *out = attribute->name.c_str();
  return {};
}

Status OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr* attribute, OrtValue** out) {
  TENON_REQUIRE(attribute, out);
  TENON_CHECK(Expect(*attribute, ORT_OP_ATTR_TENSOR, ErrorCode::kInvalidArgument));
  TENON_TRY(core::Value copy, attribute->tensors[0].Clone());
  *out = new OrtValue{std::move(copy)};
  return {};
}

}  // namespace tenon::capi
