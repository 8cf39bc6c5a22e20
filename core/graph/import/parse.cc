#include "graph/import/parse.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "graph/constant.h"

namespace tenon::core {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;
using namespace std::string_view_literals;

constexpr uint64_t kMaxModelBytes = std::numeric_limits<int>::max();  // Protobuf's limit.
// Each level is three messages, and protobuf parses a hundred.
constexpr int kMaxGraphDepth = 30;
constexpr int kReadBlockBytes = 16 << 10;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; \"git lfs pull\" fetches the real file"},
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch checkpoint; unpack it, or export the model to ONNX"},
    {0, "GGUF", "a GGUF file"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export the model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "BZh", "a bzip2 archive; unpack it first"},
    {0, "\xfd\x37zXZ", "an xz archive; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {0, "\x7f\x45LF", "a program or a shared library"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "a model in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {5, "\0\0\0{"sv, "a safetensors file, which holds weights only; export the model to ONNX"},
};

// What a file that starts with `head` is, if that can be told.
std::optional<std::string_view> Recognize(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.bytes)) {
      return signature.description;
    }
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX";
  }
  constexpr std::string_view kSpace = " \t\r\n";
  const bool is_text = std::all_of(head.begin(), head.end(), [&](char c) {
    return static_cast<unsigned char>(c) >= ' ' || kSpace.find(c) != std::string_view::npos;
  });
  if (!is_text) return std::nullopt;
  head.remove_prefix(std::min(head.find_first_not_of(kSpace), head.size()));
  if (head.starts_with("<?xml")) return "XML text";
  if (head.starts_with('<') && head.find("ir_version") == std::string_view::npos) {
    return "an HTML page; the download may have failed";
  }
  return head.starts_with('{') ? "JSON text" : "text";
}

Status NotAModel(std::string_view found) {
  return Fail(ErrorCode::kNotAModel, "expected an ONNX model, found {}", found);
}

Status Damaged() { return NotAModel("data of another kind, or a damaged model"); }

class SourceStream : public io::CopyingInputStream {
 public:
  explicit SourceStream(const ByteSource& source) : source_(source) {}

  int Read(void* buffer, int size) override {
    const uint64_t start = position_;
    const int count = Skip(size);
    if (failure_.ok()) failure_ = source_.Read(start, count, buffer);
    return failure_.ok() ? count : -1;
  }
  int Skip(int count) override {
    const uint64_t skipped = std::min<uint64_t>(count, source_.size() - position_);
    position_ += skipped;
    return static_cast<int>(skipped);
  }
  Status TakeFailure() { return std::move(failure_); }

 private:
  const ByteSource& source_;
  uint64_t position_ = 0;
  Status failure_;
};

// The messages that lie on the way to a tensor.
enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kSparseTensor, kTensor };

struct Nesting {
  Message parent;
  int field;
  Message child;
};

constexpr Nesting kNestings[] = {
    {Message::kModel, onnx::ModelProto::kGraphFieldNumber, Message::kGraph},
    {Message::kGraph, onnx::GraphProto::kNodeFieldNumber, Message::kNode},
    {Message::kGraph, onnx::GraphProto::kInitializerFieldNumber, Message::kTensor},
    {Message::kGraph, onnx::GraphProto::kSparseInitializerFieldNumber, Message::kSparseTensor},
    {Message::kNode, onnx::NodeProto::kAttributeFieldNumber, Message::kAttribute},
    {Message::kAttribute, onnx::AttributeProto::kTFieldNumber, Message::kTensor},
    {Message::kAttribute, onnx::AttributeProto::kTensorsFieldNumber, Message::kTensor},
    {Message::kAttribute, onnx::AttributeProto::kGFieldNumber, Message::kGraph},
    {Message::kAttribute, onnx::AttributeProto::kGraphsFieldNumber, Message::kGraph},
    {Message::kAttribute, onnx::AttributeProto::kSparseTensorFieldNumber, Message::kSparseTensor},
    {Message::kAttribute, onnx::AttributeProto::kSparseTensorsFieldNumber, Message::kSparseTensor},
    {Message::kSparseTensor, onnx::SparseTensorProto::kValuesFieldNumber, Message::kTensor},
    {Message::kSparseTensor, onnx::SparseTensorProto::kIndicesFieldNumber, Message::kTensor},
};

std::optional<Message> ChildOf(Message parent, int field) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.parent == parent && nesting.field == field) return nesting.child;
  }
  return std::nullopt;
}

// Packed floats and doubles have the same layout as raw_data.
bool HoldsPlainElements(int tensor_field) {
  return tensor_field == onnx::TensorProto::kRawDataFieldNumber ||
         tensor_field == onnx::TensorProto::kFloatDataFieldNumber ||
         tensor_field == onnx::TensorProto::kDoubleDataFieldNumber;
}

void AppendVarint(std::string& out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

void AppendField(std::string& out, int field, const std::string& payload) {
  AppendVarint(out, Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED));
  AppendVarint(out, payload.size());
  out += payload;
}

// Copies a serialised model, without the elements of its large tensors.
class Slimmer {
 public:
  Slimmer(const ByteSource& source, io::CodedInputStream& in) : source_(source), in_(in) {}

  // For the message that ends at `end`, within `depth` graphs.
  Status Copy(Message message, uint64_t end, int depth, std::string& out) {
    if (message == Message::kGraph && ++depth > kMaxGraphDepth) {
      return InvalidModel("expected graphs nested at most {} deep, found more", kMaxGraphDepth);
    }
    std::optional<Range> held_back;
    bool has_elements = false;
    while (position() < end) {
      const uint32_t tag = in_.ReadTag();
      const int field = Wire::GetTagFieldNumber(tag);
      if (field == 0) return Damaged();
      if (message == Message::kTensor && field == onnx::TensorProto::kSegmentFieldNumber) {
        return NotImplemented("tensors that are split into segments are not supported");
      }
      const bool is_elements = message == Message::kTensor && HoldsPlainElements(field);
      // Protobuf lets a field come in pieces. Then it is no single range.
      if (is_elements && held_back) TENON_CHECK(CopyRange(*std::exchange(held_back, {}), out));
      const bool is_first_elements = is_elements && !std::exchange(has_elements, true);

      if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
        TENON_CHECK(CopyScalar(tag, out));
        continue;
      }
      TENON_TRY(const Range range, ReadRange(message, field, end));
      std::string payload;
      if (const std::optional<Message> child = ChildOf(message, field)) {
        TENON_CHECK(Copy(*child, range.end, depth, payload));
      } else if (is_first_elements && range.size() > static_cast<int>(kSmallConstantBytes)) {
        if (!in_.Skip(range.size())) return Damaged();
        held_back = range;
        continue;
      } else if (!in_.ReadString(&payload, range.size())) {
        return Damaged();
      }
      AppendField(out, field, payload);
    }
    if (position() != end) return Damaged();
    if (held_back) {
      onnx::TensorProto::Segment segment;
      segment.set_begin(static_cast<int64_t>(held_back->begin));
      segment.set_end(static_cast<int64_t>(held_back->end));
      AppendField(out, onnx::TensorProto::kSegmentFieldNumber, segment.SerializeAsString());
    }
    return {};
  }

 private:
  struct Range {
    int field;
    uint64_t begin;
    uint64_t end;
    int size() const { return static_cast<int>(end - begin); }
  };

  uint64_t position() const { return in_.CurrentPosition(); }

  Result<Range> ReadRange(Message message, int field, uint64_t end) {
    uint64_t length = 0;
    if (!in_.ReadVarint64(&length) || length > kMaxModelBytes) return Damaged();
    const Range range{field, position(), position() + length};
    if (range.end <= end) return range;
    if (message != Message::kModel || !onnx_like_) return Damaged();
    return Fail(ErrorCode::kNotAModel, "is cut short: expected at least {} bytes, found {}",
                range.end, end);
  }

  Status CopyScalar(uint32_t tag, std::string& out) {
    if (tag == Wire::MakeTag(onnx::ModelProto::kIrVersionFieldNumber, Wire::WIRETYPE_VARINT) &&
        position() == 1) {
      onnx_like_ = true;
    }
    AppendVarint(out, tag);
    const Wire::WireType type = Wire::GetTagWireType(tag);
    uint64_t number = 0;
    char bytes[8];
    const int size = type == Wire::WIRETYPE_FIXED32 ? 4 : type == Wire::WIRETYPE_FIXED64 ? 8 : 0;
    if (type == Wire::WIRETYPE_VARINT && in_.ReadVarint64(&number)) {
      AppendVarint(out, number);
    } else if (size > 0 && in_.ReadRaw(bytes, size)) {
      out.append(bytes, size);
    } else {
      return Damaged();
    }
    return {};
  }

  Status CopyRange(const Range& range, std::string& out) {
    std::string payload(range.size(), '\0');
    TENON_CHECK(source_.Read(range.begin, payload.size(), payload.data()));
    AppendField(out, range.field, payload);
    return {};
  }

  const ByteSource& source_;
  io::CodedInputStream& in_;
  bool onnx_like_ = false;  // It starts with an IR version, as every writer's models do.
};

Status Parse(const ByteSource& source, onnx::ModelProto& model) {
  if (source.size() > kMaxModelBytes) {
    return NotAModel(Format("{} bytes; a model of over 2 GiB keeps its weights in external data",
                            source.size()));
  }
  SourceStream stream(source);
  io::CopyingInputStreamAdaptor buffered(&stream, kReadBlockBytes);
  io::CodedInputStream in(&buffered);
  std::string slim;
  Status copied = Slimmer(source, in).Copy(Message::kModel, source.size(), 0, slim);
  TENON_CHECK(stream.TakeFailure());
  TENON_CHECK(std::move(copied));
  if (!model.ParseFromString(slim)) return Damaged();
  if (!model.has_graph()) return NotAModel("no graph: it is data of another kind, or cut short");
  if (model.ir_version() <= 0) return NotAModel("data with no IR version");
  // Opsets came with IR 3. They follow the graph, so a cut may take just them.
  if (model.ir_version() >= 3 && model.opset_import().empty()) {
    return InvalidModel("expected an opset import, found none; it may be cut short");
  }
  return {};
}

}  // namespace

Status ParseModel(const ByteSource& source, onnx::ModelProto& model) {
  if (source.size() == 0) return NotAModel("0 bytes: it is empty");
  Status status = Parse(source, model);
  if (status.ok() || status.code() != ErrorCode::kNotAModel) return status;
  std::string head(std::min<uint64_t>(source.size(), 512), '\0');
  TENON_CHECK(source.Read(0, head.size(), head.data()));
  const std::optional<std::string_view> description = Recognize(head);
  return description ? NotAModel(*description) : std::move(status);
}

}  // namespace tenon::core
