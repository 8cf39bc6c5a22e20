#include "graph/import/tensors.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <optional>

#include "graph/graph.h"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

// Some models have a file for each tensor. Those beyond this many are read at once and closed.
constexpr size_t kMaxOpenFiles = 128;

ElementType TypeOf(const onnx::TensorProto& proto) {
  return static_cast<ElementType>(proto.data_type());
}

template <class Proto>
Shape ShapeOf(const Proto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

Result<size_t> ByteSizeInModel(ElementType type, Dims shape) {
  Result<size_t> size = CheckedByteSize(type, shape);
  if (!size.ok()) return Status(ErrorCode::kInvalidModel, size.status().message());
  return size;
}

Status CheckAmount(const onnx::TensorProto& proto, std::string_view unit, uint64_t expected,
                   uint64_t found) {
  if (expected == found) return {};
  return InvalidModel("expected {} {} for {}{}, found {}", expected, unit, TypeOf(proto),
                      ShapeOf(proto), found);
}

Result<Constant> InMemory(const Constant& constant) {
  TENON_TRY(Value tensor, constant.Load());
  return Constant(std::move(tensor));
}

// Each number gives the next `width` bytes of the tensor: its low ones.
template <class T>
Result<Constant> ReadNumbers(const onnx::TensorProto& proto,
                             const google::protobuf::RepeatedField<T>& numbers, size_t byte_size) {
  const ElementType type = TypeOf(proto);
  const size_t width = std::clamp<size_t>(BitsOf(type) / 8, 1, sizeof(T));
  TENON_CHECK(CheckAmount(proto, "numbers", byte_size / width, numbers.size()));
  TENON_TRY(Value tensor, Value::Allocate(type, ShapeOf(proto)));
  auto* out = tensor.data<std::byte>();
  for (T number : numbers) {
    if (type == ElementType::kBool) number = number != 0;
    std::memcpy(out, &number, width);
    out += width;
  }
  return Constant(std::move(tensor));
}

Result<Constant> ReadStrings(const onnx::TensorProto& proto) {
  const Shape shape = ShapeOf(proto);
  TENON_CHECK(CheckAmount(proto, "strings", ElementCount(shape), proto.string_data_size()));
  TENON_TRY(Value tensor, Value::Allocate(ElementType::kString, shape));
  for (int i = 0; i < proto.string_data_size(); ++i) tensor.SetString(i, proto.string_data(i));
  return Constant(std::move(tensor));
}

Result<Constant> ReadTypedField(const onnx::TensorProto& proto, size_t byte_size) {
  switch (TypeOf(proto)) {
    case ElementType::kFloat32:
    case ElementType::kComplex64:
      return ReadNumbers(proto, proto.float_data(), byte_size);
    case ElementType::kFloat64:
    case ElementType::kComplex128:
      return ReadNumbers(proto, proto.double_data(), byte_size);
    case ElementType::kInt64:
      return ReadNumbers(proto, proto.int64_data(), byte_size);
    case ElementType::kUint32:
    case ElementType::kUint64:
      return ReadNumbers(proto, proto.uint64_data(), byte_size);
    default:
      return ReadNumbers(proto, proto.int32_data(), byte_size);
  }
}

Result<uint64_t> ParseCount(const onnx::StringStringEntryProto& entry) {
  const char* end = entry.value().data() + entry.value().size();
  uint64_t count = 0;
  const auto [stop, error] = std::from_chars(entry.value().data(), end, count);
  if (error == std::errc() && stop == end) return count;
  return InvalidModel("external data: expected a number of bytes as its {}, found {}", entry.key(),
                      Quoted(entry.value()));
}

bool IsInside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// In Hugging Face's cache, the files under <repository>/snapshots are links into
// <repository>/blobs. Those may in turn be links into a store that all repositories share. Both
// paths are canonical.
bool IsBlobOfSnapshot(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() != "snapshots") continue;
    const fs::path repository = folder.parent_path();
    const fs::path store = repository.parent_path() / "blobs";
    std::error_code error;
    if (IsInside(file, repository / "blobs") ||
        (IsInside(file, store) && fs::exists(store / ".huggingface-shared-blobs", error))) {
      return true;
    }
  }
  return false;
}

// Where the `index`th value of a sparse tensor goes, among the elements of `shape`.
std::optional<int64_t> SparsePosition(const Value& indices, int64_t index, Dims shape) {
  const int64_t flat[] = {ElementCount(shape)};
  const Dims extents = indices.shape().size() == 1 ? Dims(flat) : shape;
  const int64_t* coordinate = indices.data<int64_t>() + index * std::ssize(extents);
  int64_t position = 0;
  for (const int64_t extent : extents) {
    if (*coordinate < 0 || *coordinate >= extent) return std::nullopt;
    position = position * extent + *coordinate++;
  }
  return position;
}

void CopyElement(const Value& from, int64_t index, const Value& to, int64_t position) {
  const size_t bits = BitsOf(from.type());
  if (from.type() == ElementType::kString) {
    to.SetString(position, from.StringAt(index));
  } else if (bits >= 8) {
    std::memcpy(to.data<std::byte>() + position * bits / 8,
                from.data<std::byte>() + index * bits / 8, bits / 8);
  } else {
    const unsigned mask = (1U << bits) - 1;
    const unsigned element = (from.data<uint8_t>()[index * bits / 8] >> (index * bits % 8)) & mask;
    to.data<uint8_t>()[position * bits / 8] |= element << (position * bits % 8);
  }
}

}  // namespace

Result<Constant> TensorReader::Read(const onnx::TensorProto& proto) {
  const ElementType type = TypeOf(proto);
  TENON_TRY(const size_t byte_size, ByteSizeInModel(type, ShapeOf(proto)));
  if (type == ElementType::kString) return ReadStrings(proto);
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return ReadExternal(proto, byte_size);
  if (proto.has_segment()) {
    const onnx::TensorProto::Segment& range = proto.segment();
    TENON_CHECK(CheckAmount(proto, "bytes", byte_size, range.end() - range.begin()));
    return Constant(type, ShapeOf(proto), bytes_, range.begin());
  }
  if (proto.raw_data().empty()) return ReadTypedField(proto, byte_size);
  TENON_CHECK(CheckAmount(proto, "bytes", byte_size, proto.raw_data().size()));
  auto raw = std::make_shared<ByteSource>(std::as_bytes(std::span(proto.raw_data())));
  return InMemory(Constant(type, ShapeOf(proto), std::move(raw), 0));
}

Result<Constant> TensorReader::ReadInitializer(const onnx::TensorProto& proto) {
  const auto shared = source_.shared_initializers.find(proto.name());
  const auto external = source_.external_initializers.find(proto.name());
  const bool is_shared = shared != source_.shared_initializers.end();
  if (external != source_.external_initializers.end()) {
    replaced_.insert(proto.name());
    if (proto.data_location() != onnx::TensorProto::EXTERNAL) {
      return Fail(ErrorCode::kFailed,
                  "it was given as external data, but the model holds it itself");
    }
  } else if (!is_shared) {
    return Read(proto);
  }
  const Value& given = (is_shared ? shared : external)->second;
  if (given.type() != TypeOf(proto) || !SameShape(given.shape(), ShapeOf(proto))) {
    return Fail(ErrorCode::kFailed, "the tensor that was given for it: expected {}{}, found {}{}",
                TypeOf(proto), ShapeOf(proto), given.type(), given.shape());
  }
  if (is_shared) return Constant(given);
  if (!given.holds_numbers() || given.byte_size() <= kSmallConstantBytes) {
    TENON_TRY(Value copy, given.Clone());
    return Constant(std::move(copy));
  }
  const std::span bytes(given.data<const std::byte>(), given.byte_size());
  return Constant(given.type(), ShapeOf(proto), std::make_shared<ByteSource>(bytes), 0);
}

Status TensorReader::CheckAllAreUsed() const {
  for (const auto& [name, tensor] : source_.external_initializers) {
    if (replaced_.contains(name)) continue;
    return Fail(ErrorCode::kFailed,
                "external data was given for {}, but there is no such initialiser", Quoted(name));
  }
  return {};
}

Result<Constant> TensorReader::Read(const onnx::SparseTensorProto& proto) {
  TENON_TRY(const Value values, Load(proto.values()).In("values"));
  const Shape shape = ShapeOf(proto);
  TENON_TRY(const size_t byte_size, ByteSizeInModel(values.type(), shape));
  densified_bytes_ += byte_size;
  if (densified_bytes_ > kMaxDenseBytes) {
    return NotImplemented("expected sparse tensors of at most {} bytes when dense, found {}",
                          kMaxDenseBytes, densified_bytes_);
  }
  TENON_TRY(Value dense, Value::Allocate(values.type(), shape));
  if (values.type() != ElementType::kString) std::memset(dense.data(), 0, byte_size);
  const int64_t count = values.element_count();
  if (count == 0) return Constant(std::move(dense));

  TENON_TRY(const Value indices, Load(proto.indices()).In("indices"));
  const Shape flat{count};
  const Shape by_axis{count, std::ssize(shape)};
  if (indices.type() != ElementType::kInt64 ||
      !(SameShape(indices.shape(), flat) || SameShape(indices.shape(), by_axis))) {
    return InvalidModel("indices: expected int64{} or int64{}, found {}{}", flat, by_axis,
                        indices.type(), indices.shape());
  }
  for (int64_t i = 0; i < count; ++i) {
    const std::optional<int64_t> position = SparsePosition(indices, i, shape);
    if (!position) return InvalidModel("indices: entry {} lies outside shape {}", i, shape);
    CopyElement(values, i, dense, *position);
  }
  return Constant(std::move(dense));
}

Result<Constant> TensorReader::ReadExternal(const onnx::TensorProto& proto, size_t byte_size) {
  std::string location;
  uint64_t offset = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") {
      location = entry.value();
    } else if (entry.key() == "offset") {
      TENON_TRY(offset, ParseCount(entry));
    } else if (entry.key() == "length") {
      TENON_TRY(const uint64_t length, ParseCount(entry));
      TENON_CHECK(CheckAmount(proto, "bytes of external data", byte_size, length));
    }
  }

  std::shared_ptr<const ByteSource> file;
  bool stays_open = true;
  if (const auto known = open_files_.find(location); known != open_files_.end()) {
    file = known->second;
  } else {
    TENON_TRY(file, OpenExternal(location).In("external data {}", Quoted(location)));
    locations_.insert(location);
    stays_open = open_files_.size() < kMaxOpenFiles;
    if (stays_open) open_files_.emplace(location, file);
  }
  if (!file->Contains(offset, byte_size)) {
    return InvalidModel(
        "external data {} is cut short: expected {} bytes at offset {}, found {} in all",
        Quoted(location), byte_size, offset, file->size());
  }
  Constant constant(TypeOf(proto), ShapeOf(proto), std::move(file), offset);
  if (stays_open && byte_size > kSmallConstantBytes) return constant;
  return InMemory(constant);
}

Result<std::shared_ptr<const ByteSource>> TensorReader::OpenExternal(
    const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  for (const auto& [name, bytes] : source_.external_files) {
    if (fs::path(name).lexically_normal() == relative)
      return std::make_shared<const ByteSource>(bytes);
  }
  if (source_.bytes && source_.external_data_folder.empty()) {
    return InvalidArgument(
        "the model was given as bytes, with no folder for its external data; load it by path");
  }
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    return InvalidModel("expected a relative path inside the model's folder");
  }
  const fs::path folder = source_.bytes ? fs::path(source_.external_data_folder)
                                        : (fs::path(".") / source_.path).parent_path();
  std::error_code error;
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    return Fail(ErrorCode::kNoSuchFile, "expected it in {}: {}",
                Quoted(folder.lexically_normal().string()), error.message());
  }
  const fs::path real_folder = fs::canonical(folder, error);
  const bool is_inside =
      !error && (IsInside(file, real_folder) || IsBlobOfSnapshot(file, real_folder));
  // The model and its data may both be links into another folder.
  const bool is_beside_real_model =
      !source_.bytes && file.parent_path() == fs::canonical(source_.path, error).parent_path();
  if (!is_inside && !is_beside_real_model) {
    return InvalidModel("expected a file inside the model's folder, found a link that leaves it");
  }
  return ByteSource::Open(file.string());
}

}  // namespace tenon::core
