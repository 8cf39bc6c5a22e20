// Tensors, sequences and maps.
#include <algorithm>
#include <vector>

#include "api.h"
#include "session/signature.h"
#include "session/streams.h"
#include "sparse.h"

namespace tenon::capi {
namespace {

Status RequireNumbers(const OrtValue& value) {
  TENON_CHECK(RequireTensor(value));
  if (value.core.type() != ElementType::kString) return {};
  return InvalidArgument("expected a tensor of numbers, found one of strings");
}

// A sparse tensor's strings are its values.
const core::Value& TensorIn(const OrtValue& value) {
  return value.sparse ? value.sparse->values : value.core;
}

Result<std::span<const TenonString>> StringsOf(const OrtValue& value) {
  const core::Value& tensor = TensorIn(value);
  if (!tensor.is_tensor()) return RequireTensor(value);
  if (tensor.type() != ElementType::kString) {
    return InvalidArgument("expected a tensor of strings, found one of {}", tensor.type());
  }
  return std::span(tensor.data<const TenonString>(), tensor.element_count());
}

Result<std::string_view> StringAt(const OrtValue& value, size_t index) {
  TENON_TRY(const auto strings, StringsOf(value));
  TENON_CHECK(CheckIndex("element", index, strings.size()));
  return TensorIn(value).StringAt(index);
}

size_t TotalSize(std::span<const TenonString> strings) {
  size_t total = 0;
  for (const TenonString& text : strings) total += text.size;
  return total;
}

Status CheckBuffer(const void* buffer, size_t size, size_t needed) {
  if (buffer == nullptr) size = 0;
  if (size >= needed) return {};
  // ONNX Runtime's code for a short buffer of strings.
  return Fail(ErrorCode::kFailed, "buffer: expected {} bytes, found {}", needed, size);
}

// Kernels rely on it. A complex number is aligned as its parts are.
Status CheckAlignment(const core::Value& tensor) {
  const ElementType type = tensor.type();
  const bool complex = type == ElementType::kComplex64 || type == ElementType::kComplex128;
  const size_t alignment = std::max<size_t>(BitsOf(type) / (complex ? 16 : 8), 1);
  const size_t offset = reinterpret_cast<uintptr_t>(tensor.data()) % alignment;
  if (offset == 0 || tensor.byte_size() == 0) return {};
  return InvalidArgument("{} data: expected an address that is a multiple of {}, found one {} past",
                         type, alignment, offset);
}

// In bytes, between the starts of two tensors. Tensors in two memories are as far apart as can be.
size_t Distance(const core::Value& a, const core::Value& b) {
  if (a.location() != b.location()) return SIZE_MAX;
  const auto first = reinterpret_cast<uintptr_t>(a.data());
  const auto second = reinterpret_cast<uintptr_t>(b.data());
  return first < second ? second - first : first - second;
}

// Nothing that is done to the result changes `value`. A container may share its tensors, since no
// function gives out their memory.
Result<core::Value> Copy(const core::Value& value, OrtAllocator& allocator) {
  if (!value.is_tensor()) return value;
  TENON_TRY(const auto source, ToCore(allocator));
  return CopyTensor(value, source);
}

Status RequireContainer(const OrtValue& value) {
  const ValueKind kind = value.core.kind();
  if (kind == ValueKind::kSequence || kind == ValueKind::kMap) return {};
  // ONNX Runtime's code.
  return Fail(ErrorCode::kFailed, "expected a sequence or a map, found a {}", KindOf(value));
}

// Of a tensor's elements, or of a map's keys and values.
std::pair<ElementType, ElementType> TypesOf(const core::Value& member) {
  if (member.is_tensor()) return {member.type(), ElementType::kUndefined};
  return {member.items()[0].type(), member.items()[1].type()};
}

std::string TypeName(const core::Value& member) {
  const auto [first, second] = TypesOf(member);
  return member.is_tensor() ? Format("{}", first) : Format("map({}, {})", first, second);
}

Result<core::Value> MakeSequence(std::vector<core::Value> members) {
  for (const core::Value& member : members) {
    const core::Value& first = members.front();
    if (!member.is_tensor() && member.kind() != ValueKind::kMap) {
      return InvalidArgument("a sequence's member: expected a tensor or a map, found a {}",
                             member.kind());
    }
    if (TypesOf(member) != TypesOf(first)) {
      return InvalidArgument("a sequence's member: expected {} like the first, found {}",
                             TypeName(first), TypeName(member));
    }
  }
  return core::Value::Sequence(std::move(members));
}

Result<core::Value> MakeMap(std::vector<core::Value> items) {
  if (items.size() != 2 || !items[0].is_tensor() || !items[1].is_tensor()) {
    return InvalidArgument("a map: expected two tensors, its keys and its values");
  }
  const ElementType key_type = items[0].type();
  if (key_type != ElementType::kInt64 && key_type != ElementType::kString) {
    return InvalidArgument("a map's keys: expected int64 or string, found {}", key_type);
  }
  if (items[0].shape().size() != 1 || !SameShape(items[0].shape(), items[1].shape())) {
    return InvalidArgument("a map's keys and values: expected one shape of rank 1, found {} and {}",
                           items[0].shape(), items[1].shape());
  }
  return core::Value::Map(std::move(items[0]), std::move(items[1]));
}

}  // namespace

std::string KindOf(const OrtValue& value) {
  if (value.sparse) return "sparse tensor";
  return value.opaque ? "opaque" : Format("{}", value.core.kind());
}

Status RequireTensor(const OrtValue& value) {
  if (value.core.is_tensor()) return {};
  return InvalidArgument("expected a tensor, found a value of kind {}", KindOf(value));
}

Result<core::Value> BorrowTensor(ElementType type, Dims shape, const void* data, size_t size,
                                 const core::Location& location) {
  TENON_TRY(core::Value tensor,
            core::Value::Borrow(type, shape, const_cast<void*>(data), size, location));
  TENON_CHECK(CheckAlignment(tensor));
  return tensor;
}

Result<core::Value> CopyTensor(const core::Value& tensor,
                               const std::shared_ptr<core::Allocator>& allocator) {
  TENON_TRY(core::Value copy, core::Value::Allocate(tensor.type(), tensor.shape(), allocator));
  TENON_CHECK(core::CopyTensorNow(copy, tensor));
  return copy;
}

// ---- Any value ----------------------------------------------------------------------------------

void ReleaseValue(OrtValue* value) noexcept { delete value; }

Status GetValueType(const OrtValue* value, ONNXType* out) {
  TENON_REQUIRE(value, out);
  *out = value->sparse   ? ONNX_TYPE_SPARSETENSOR
         : value->opaque ? ONNX_TYPE_OPAQUE
                         : ToOrt(value->core.kind());
  return {};
}

Status IsTensor(const OrtValue* value, int* out) {
  TENON_REQUIRE(value, out);
  *out = value->core.is_tensor() ? 1 : 0;
  return {};
}

Status HasValue(const OrtValue* value, int* out) {
  TENON_REQUIRE(value, out);
  *out = !value->core.is_none() || value->sparse || value->opaque ? 1 : 0;
  return {};
}

// ---- Tensors ------------------------------------------------------------------------------------

Status CreateTensorAsOrtValue(OrtAllocator* allocator, const int64_t* dims, size_t rank,
                              ONNXTensorElementDataType type, OrtValue** out) {
  TENON_REQUIRE(allocator, out);
  TENON_REQUIRE_ARRAY(dims, rank);
  TENON_TRY(const auto source, ToCore(*allocator));
  TENON_TRY(core::Value tensor, core::Value::Allocate(ToCore(type), {dims, rank}, source));
  TENON_CHECK(CheckAlignment(tensor));
  *out = new OrtValue{.core = std::move(tensor),
                      .memory = allocator->Info != nullptr ? allocator->Info(allocator) : nullptr};
  return {};
}

Status CreateTensorWithDataAsOrtValue(const OrtMemoryInfo* memory, void* data, size_t size,
                                      const int64_t* dims, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue** out) {
  TENON_REQUIRE(memory, out);
  TENON_REQUIRE_ARRAY(dims, rank);
  TENON_TRY(core::Value tensor,
            BorrowTensor(ToCore(type), {dims, rank}, data, size, LocationOf(*memory)));
  *out = new OrtValue{.core = std::move(tensor), .memory = memory};
  return {};
}

Status GetTensorMutableData(OrtValue* value, void** out) {
  TENON_REQUIRE(value, out);
  TENON_CHECK(RequireNumbers(*value));
  *out = value->core.data();
  return {};
}

Status GetTensorData(const OrtValue* value, const void** out) {
  TENON_REQUIRE(value, out);
  TENON_CHECK(RequireNumbers(*value));
  *out = value->core.data();
  return {};
}

Status GetTensorSizeInBytes(const OrtValue* value, size_t* out) {
  TENON_REQUIRE(value, out);
  TENON_CHECK(RequireNumbers(*value));
  *out = value->core.byte_size();
  return {};
}

Status GetTensorMemoryInfo(const OrtValue* value, const OrtMemoryInfo** out) {
  TENON_REQUIRE(value, out);
  TENON_CHECK(RequireTensor(*value));
  *out = value->memory != nullptr ? value->memory : &MemoryInfoOf(value->core.location());
  return {};
}

Status GetTensorElementTypeAndShapeDataReference(const OrtValue* value,
                                                 ONNXTensorElementDataType* type,
                                                 const int64_t** dims, size_t* rank) {
  TENON_REQUIRE(value, type, dims, rank);
  TENON_CHECK(RequireTensor(*value));
  const Dims shape = value->core.shape();
  *type = ToOrt(value->core.type());
  *dims = shape.empty() ? nullptr : shape.data();
  *rank = shape.size();
  return {};
}

Status TensorAt(OrtValue* value, const int64_t* indices, size_t rank, void** out) {
  TENON_REQUIRE(value, out);
  TENON_REQUIRE_ARRAY(indices, rank);
  TENON_CHECK(RequireNumbers(*value));
  const core::Value& tensor = value->core;
  if (BitsOf(tensor.type()) < 8) {
    return InvalidArgument("an element of type {} has no address of its own", tensor.type());
  }
  const Dims shape = tensor.shape();
  bool inside = rank == shape.size();
  for (size_t i = 0; inside && i < rank; ++i) inside = indices[i] >= 0 && indices[i] < shape[i];
  if (!inside) {
    return InvalidArgument("expected a place in shape {}, found {}", shape, Dims(indices, rank));
  }
  int64_t offset = 0;
  for (size_t i = 0; i < rank; ++i) offset = offset * shape[i] + indices[i];
  *out = tensor.data<std::byte>() + ByteSize(tensor.type(), offset);
  return {};
}

// Nothing is copied unless every pair fits.
Status CopyTensors(const OrtEnv* env, const OrtValue* const* sources, OrtValue* const* destinations,
                   OrtSyncStream* stream, size_t count) {
  TENON_REQUIRE(env);
  if (stream != nullptr) return NotImplemented("copying on a program's stream is not implemented");
  for (size_t i = 0; i < count; ++i) {
    TENON_REQUIRE(sources, destinations);
    TENON_REQUIRE(sources[i], destinations[i]);
    TENON_CHECK(RequireTensor(*sources[i]).In("source {}", i));
    const core::Value& from = sources[i]->core;
    const core::Value& to = destinations[i]->core;
    if (!to.is_tensor() || to.type() != from.type() || !SameShape(to.shape(), from.shape())) {
      return InvalidArgument("destination {}: expected {}, found {}", i, core::Describe(from),
                             core::Describe(to));
    }
    if (const size_t gap = Distance(from, to); gap > 0 && gap < from.byte_size()) {
      return InvalidArgument("destination {}: it overlaps a part of its source", i);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    if (Distance(sources[i]->core, destinations[i]->core) == 0) continue;
    TENON_CHECK(core::CopyTensorNow(destinations[i]->core, sources[i]->core).In("tensor {}", i));
  }
  return {};
}

// ---- Strings ------------------------------------------------------------------------------------

Status FillStringTensor(OrtValue* value, const char* const* strings, size_t count) {
  TENON_REQUIRE(value);
  TENON_REQUIRE_ARRAY(strings, count);
  TENON_TRY(const auto elements, StringsOf(*value));
  if (count != elements.size()) {
    return InvalidArgument("expected {} strings, found {}", elements.size(), count);
  }
  for (size_t i = 0; i < count; ++i) TENON_REQUIRE(strings[i]);
  for (size_t i = 0; i < count; ++i) TensorIn(*value).SetString(i, strings[i]);
  return {};
}

Status FillStringTensorElement(OrtValue* value, const char* text, size_t index) {
  TENON_REQUIRE(value, text);
  TENON_CHECK(StringAt(*value, index).status());
  TensorIn(*value).SetString(index, text);
  return {};
}

Status GetResizedStringTensorElementBuffer(OrtValue* value, size_t index, size_t size, char** out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const std::string_view old, StringAt(*value, index));
  std::string resized(old);
  resized.resize(size);
  TensorIn(*value).SetString(index, resized);
  // SetString has put the text into the tensor's own storage, which may be written.
  *out = const_cast<char*>(TensorIn(*value).StringAt(index).data());
  return {};
}

Status GetStringTensorDataLength(const OrtValue* value, size_t* out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const auto strings, StringsOf(*value));
  *out = TotalSize(strings);
  return {};
}

Status GetStringTensorContent(const OrtValue* value, void* buffer, size_t size, size_t* offsets,
                              size_t count) {
  TENON_REQUIRE(value);
  TENON_REQUIRE_ARRAY(offsets, count);
  TENON_TRY(const auto strings, StringsOf(*value));
  if (count != strings.size()) {
    return Fail(ErrorCode::kFailed, "expected {} offsets, found {}", strings.size(), count);
  }
  TENON_CHECK(CheckBuffer(buffer, size, TotalSize(strings)));
  size_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    offsets[i] = offset;
    offset +=
        TensorIn(*value).StringAt(i).copy(static_cast<char*>(buffer) + offset, strings[i].size);
  }
  return {};
}

Status GetStringTensorElementLength(const OrtValue* value, size_t index, size_t* out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const std::string_view text, StringAt(*value, index));
  *out = text.size();
  return {};
}

Status GetStringTensorElement(const OrtValue* value, size_t size, size_t index, void* buffer) {
  TENON_REQUIRE(value);
  TENON_TRY(const std::string_view text, StringAt(*value, index));
  TENON_CHECK(CheckBuffer(buffer, size, text.size()));
  text.copy(static_cast<char*>(buffer), text.size());
  return {};
}

// ---- Sequences and maps -------------------------------------------------------------------------

Status CreateValue(const OrtValue* const* items, size_t count, ONNXType kind, OrtValue** out) {
  TENON_REQUIRE(out);
  TENON_REQUIRE_ARRAY(items, count);
  if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP) {
    return InvalidArgument("expected ONNX_TYPE_SEQUENCE or ONNX_TYPE_MAP, found {}",
                           static_cast<int>(kind));
  }
  std::vector<core::Value> copies(count);
  for (size_t i = 0; i < count; ++i) {
    TENON_REQUIRE(items[i]);
    if (items[i]->sparse || items[i]->opaque) return RequireTensor(*items[i]).In("item {}", i);
    if (const core::Location& location = items[i]->core.location(); !location.is_host()) {
      return InvalidArgument("item {}: expected it in host memory, found it on {}", i,
                             location.Describe());
    }
    TENON_TRY(copies[i], items[i]->core.Clone());
  }
  TENON_TRY(core::Value value, (kind == ONNX_TYPE_MAP ? MakeMap : MakeSequence)(std::move(copies)));
  *out = new OrtValue{std::move(value)};
  return {};
}

Status GetValueCount(const OrtValue* value, size_t* out) {
  TENON_REQUIRE(value, out);
  TENON_CHECK(RequireContainer(*value));
  *out = value->core.items().size();
  return {};
}

Status GetValue(const OrtValue* value, int index, OrtAllocator* allocator, OrtValue** out) {
  TENON_REQUIRE(value, allocator, out);
  TENON_CHECK(RequireContainer(*value));
  if (index < 0) return InvalidArgument("item index: expected at least 0, found {}", index);
  TENON_CHECK(CheckIndex("item", index, value->core.items().size()));
  TENON_TRY(core::Value copy, Copy(value->core.items()[index], *allocator));
  *out = new OrtValue{std::move(copy)};
  return {};
}

}  // namespace tenon::capi
