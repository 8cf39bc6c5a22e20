// LoRA adapters: named tensors that a run adds to its inputs.
#include <array>

#include "api.h"
#include "graph/byte_source.h"

struct OrtLoraAdapter {
  tenon::capi::NamedTensors parameters;
};

namespace tenon::capi {
namespace {

// An .onnx_adapter file is a FlatBuffer of two tables, whose fields have these numbers.
enum AdapterField : uint8_t { kFormatVersion = 0, kParameters = 3 };
enum ParameterField : uint8_t { kName, kDims, kType, kData };

class AdapterReader {
 public:
  explicit AdapterReader(const core::ByteSource& bytes) : bytes_(bytes) {}

  Result<NamedTensors> Read() {
    const auto magic = Number<std::array<char, 4>>(4);
    if (!magic.ok() || std::string_view(magic->data(), 4) != "TORT") {
      return Fail(ErrorCode::kFailed, "expected ONNX Runtime's .onnx_adapter format");
    }
    TENON_TRY(const uint64_t adapter, Follow(0));
    TENON_TRY(const int32_t version, IntField(adapter, kFormatVersion));
    if (version != 1) return NotImplemented("expected version 1 of the format, found {}", version);
    TENON_TRY(const List list, ListField(adapter, kParameters, sizeof(uint32_t)));
    NamedTensors parameters;
    for (uint64_t i = 0; i < list.count; ++i) {
      TENON_TRY(const uint64_t table, Follow(list.start + i * sizeof(uint32_t)));
      TENON_TRY(parameters.emplace_back(), Parameter(table).In("parameter {}", i));
    }
    return parameters;
  }

 private:
  struct List {
    uint64_t start = 0;
    uint64_t count = 0;
  };

  Status CheckRange(uint64_t start, uint64_t size) const {
    if (bytes_.Contains(start, size)) return {};
    return Fail(ErrorCode::kFailed, "it is damaged, or cut short at {} bytes", bytes_.size());
  }

  template <class T>
  Result<T> Number(uint64_t at) const {
    T number{};
    TENON_CHECK(CheckRange(at, sizeof number));
    TENON_CHECK(bytes_.Read(at, sizeof number, &number));
    return number;
  }

  Result<uint64_t> Follow(uint64_t at) const {
    TENON_TRY(const uint32_t offset, Number<uint32_t>(at));
    return at + offset;
  }

  // 0 if the field is left out. A table points back to the list of its fields' offsets.
  Result<uint64_t> Find(uint64_t table, size_t field) const {
    TENON_TRY(const int32_t back, Number<int32_t>(table));
    const uint64_t offsets = table - back;
    TENON_TRY(const uint16_t size, Number<uint16_t>(offsets));
    const size_t entry = (2 + field) * sizeof(uint16_t);
    if (entry >= size) return 0;
    TENON_TRY(const uint16_t offset, Number<uint16_t>(offsets + entry));
    return offset != 0 ? table + offset : 0;
  }

  Result<int32_t> IntField(uint64_t table, size_t field) const {
    TENON_TRY(const uint64_t at, Find(table, field));
    return at != 0 ? Number<int32_t>(at) : 0;
  }

  Result<List> ListField(uint64_t table, size_t field, size_t item_size) {
    TENON_TRY(const uint64_t at, Find(table, field));
    if (at == 0) return List{};
    TENON_TRY(const uint64_t head, Follow(at));
    TENON_TRY(const uint32_t count, Number<uint32_t>(head));
    TENON_CHECK(CheckRange(head + sizeof count, count * item_size));
    // Tables could share a list, and so make a small file ask for any amount of memory.
    TENON_CHECK(CheckRange(0, listed_bytes_ += count * item_size));
    return List{head + sizeof count, count};
  }

  Result<std::pair<std::string, core::Value>> Parameter(uint64_t table) {
    TENON_TRY(const List name_at, ListField(table, kName, 1));
    TENON_TRY(const List dims_at, ListField(table, kDims, sizeof(int64_t)));
    TENON_TRY(const List data_at, ListField(table, kData, 1));
    TENON_TRY(const int32_t type_number, IntField(table, kType));
    std::string name(name_at.count, '\0');
    Shape shape(dims_at.count);
    TENON_CHECK(bytes_.Read(name_at.start, name.size(), name.data()));
    TENON_CHECK(bytes_.Read(dims_at.start, shape.size() * sizeof(int64_t), shape.data()));
    const auto type = static_cast<ElementType>(type_number);
    TENON_TRY(const size_t size, core::CheckedByteSize(type, shape));
    if (size != data_at.count || type == ElementType::kString) {
      return Fail(ErrorCode::kFailed, "expected {} bytes of numbers for {}{}, found {}", size, type,
                  shape, data_at.count);
    }
    TENON_TRY(core::Value tensor, core::Value::Allocate(type, shape));
    TENON_CHECK(bytes_.Read(data_at.start, size, tensor.data()));
    return std::pair(std::move(name), std::move(tensor));
  }

  const core::ByteSource& bytes_;
  uint64_t listed_bytes_ = 0;
};

// With an allocator, the parameters lie in its memory.
Status Create(const core::ByteSource& bytes, OrtAllocator* allocator, OrtLoraAdapter*& out) {
  TENON_TRY(NamedTensors parameters, AdapterReader(bytes).Read());
  if (allocator != nullptr) {
    TENON_TRY(const auto target, ToCore(*allocator));
    for (auto& [name, tensor] : parameters) {
      TENON_TRY(tensor, CopyTensor(tensor, target));
    }
  }
  out = new OrtLoraAdapter{std::move(parameters)};
  return {};
}

}  // namespace

Status CreateLoraAdapter(const char* path, OrtAllocator* allocator, OrtLoraAdapter** out) {
  TENON_REQUIRE(path, out);
  TENON_TRY(const auto file, core::ByteSource::Open(path).In("adapter \"{}\"", path));
  return Create(*file, allocator, *out).In("adapter \"{}\"", path);
}

Status CreateLoraAdapterFromArray(const void* bytes, size_t size, OrtAllocator* allocator,
                                  OrtLoraAdapter** out) {
  TENON_REQUIRE(bytes, out);
  const core::ByteSource source({static_cast<const std::byte*>(bytes), size});
  return Create(source, allocator, *out).In("adapter in memory");
}

void ReleaseLoraAdapter(OrtLoraAdapter* adapter) noexcept { delete adapter; }

Status RunOptionsAddActiveLoraAdapter(OrtRunOptions* options, const OrtLoraAdapter* adapter) {
  TENON_REQUIRE(options, adapter);
  NamedTensors& inputs = options->adapter_inputs;
  inputs.insert(inputs.end(), adapter->parameters.begin(), adapter->parameters.end());
  return {};
}

}  // namespace tenon::capi
