#include "memory/value.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "base/limits.h"

namespace tenon::core {

struct Value::Storage {
  Buffer buffer;
  // For a string tensor: what each TenonString in `buffer` points to.
  std::vector<std::string> text;
};

Result<size_t> CheckedByteSize(ElementType type, Dims shape) {
  if (BitsOf(type) == 0) {
    return InvalidArgument("expected an element type, found {}", static_cast<int32_t>(type));
  }
  if (shape.size() > kMaxRank) {
    return InvalidArgument("expected a rank of at most {}, found {}", kMaxRank, shape.size());
  }
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) {
    const bool negative = std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; });
    return InvalidArgument("shape {} {}", shape,
                           negative ? "has a negative dimension" : "has too many elements");
  }
  return ByteSize(type, *count);
}

Result<Value> Value::Allocate(ElementType type, Dims shape,
                              const std::shared_ptr<Allocator>& allocator) {
  TENON_TRY(const size_t size, CheckedByteSize(type, shape));
  Value value;
  if (const Location& location = allocator->location(); !location.is_host()) {
    if (type == ElementType::kString) {
      return InvalidArgument("a string tensor cannot lie on {}", location.Describe());
    }
    value.device_ = &location;
  }
  value.kind_ = ValueKind::kTensor;
  value.type_ = type;
  value.shape_ = ToShape(shape);
  value.storage_ = std::make_shared<Storage>();
  TENON_TRY(value.storage_->buffer, Buffer::Allocate(size, allocator));
  value.data_ = value.storage_->buffer.data();
  if (type == ElementType::kString) {
    TENON_CHECK(value.storage_->buffer.charge().Add(value.element_count() * sizeof(std::string)));
    value.storage_->text.resize(value.element_count());
    std::fill_n(value.data<TenonString>(), value.element_count(), TenonString{"", 0});
  }
  return value;
}

Result<Value> Value::Borrow(ElementType type, Dims shape, void* data, size_t size,
                            const Location& location) {
  if (type == ElementType::kString) {
    return InvalidArgument("a string tensor cannot lie in the caller's memory");
  }
  TENON_TRY(const size_t needed, CheckedByteSize(type, shape));
  if (size < needed || (data == nullptr && needed > 0)) {
    return InvalidArgument("a {} tensor of shape {}: expected {} bytes, found {}", type, shape,
                           needed, data != nullptr ? size : 0);
  }
  Value value;
  value.kind_ = ValueKind::kTensor;
  value.type_ = type;
  value.shape_ = ToShape(shape);
  value.data_ = data;
  if (!location.is_host()) value.device_ = &location;
  return value;
}

Value Value::Sequence(std::vector<Value> members) {
  Value value;
  value.kind_ = ValueKind::kSequence;
  value.items_ = std::move(members);
  return value;
}

Value Value::Map(Value keys, Value values) {
  Value value;
  value.kind_ = ValueKind::kMap;
  value.items_ = {std::move(keys), std::move(values)};
  return value;
}

std::string_view Value::StringAt(size_t index) const {
  const TenonString& element = data<TenonString>()[index];
  return {element.data, element.size};
}

void Value::SetString(size_t index, std::string_view text) const {
  TenonString* element = data<TenonString>() + index;
  std::string& owned =
      storage_->text[element - reinterpret_cast<TenonString*>(storage_->buffer.data())];
  if (text.size() > owned.capacity()) {
    const Status charged = storage_->buffer.charge().Add(text.size());
    if (!charged.ok()) throw std::length_error(charged.message());
  }
  owned = text;
  *element = {owned.data(), owned.size()};
}

void Value::OwnStrings() const {
  for (int64_t i = 0, count = element_count(); i < count; ++i) SetString(i, StringAt(i));
}

void Value::LeaveBudget() const {
  if (storage_ != nullptr) storage_->buffer.charge() = Charge();
  for (const Value& item : items_) item.LeaveBudget();
}

Value Value::View(ElementType type, Dims shape, size_t byte_offset) const {
  Value view;
  view.kind_ = ValueKind::kTensor;
  view.type_ = type;
  view.shape_ = ToShape(shape);
  view.data_ = data<std::byte>() + byte_offset;
  view.device_ = device_;
  view.storage_ = storage_;
  return view;
}

bool Value::Recycle(ElementType type, Dims shape) {
  constexpr size_t kAlwaysKept = size_t{4} << 20;
  if (!holds_numbers() || type == ElementType::kString || !IsSoleOwner()) return false;
  const size_t needed = ByteSize(type, ElementCount(shape)), room = storage_->buffer.size();
  if (needed > room || (room > kAlwaysKept && needed < room / 4)) return false;
  type_ = type;
  shape_.assign(shape.begin(), shape.end());
  data_ = storage_->buffer.data();
  return true;
}

Result<Value> Value::Clone() const {
  if (is_tensor()) {
    TENON_TRY(Value copy, Allocate(type_, shape_));
    copy.CopyElementsFrom(data_);
    return copy;
  }
  Value copy = *this;
  for (Value& item : copy.items_) {
    TENON_TRY(item, item.Clone());
  }
  return copy;
}

Result<Value> Value::Retain() const {
  if (is_tensor()) return storage_ != nullptr ? *this : Clone();
  Value copy = *this;
  for (Value& item : copy.items_) {
    if (item.storage_ != nullptr) continue;
    TENON_TRY(item, item.Retain());
  }
  return copy;
}

void Value::CopyElementsFrom(const void* source) const {
  if (byte_size() == 0) return;
  std::memmove(data_, source, byte_size());
  if (type_ == ElementType::kString) OwnStrings();
}

bool Value::IsSoleOwner() const {
  if (is_tensor()) return storage_.use_count() == 1;
  return std::ranges::all_of(items_, &Value::IsSoleOwner);
}

}  // namespace tenon::core
