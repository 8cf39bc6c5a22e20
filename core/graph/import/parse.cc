#include "graph/import/parse.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/limits.h"
#include "graph/constant.h"

namespace tenon::core {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;
using namespace std::string_view_literals;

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

enum class Message : uint8_t {
  kModel,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor,
  kValueInfo,
  kType,
  kTensorType,
  kContainerType,  // Of a sequence or an optional.
  kMapType,
  kShape,
  kLeaf,    // It holds no message.
  kUnread,  // Tenon has no use for it, so it is left out.
};

struct Nesting {
  Message parent;
  int field;
  Message child;
};

// Every message of ONNX's that lies within another.
constexpr auto kNestings = [] {
  using enum Message;
  using namespace onnx;
  return std::to_array<Nesting>({
      {kNode, NodeProto::kAttributeFieldNumber, kAttribute},
      {kNode, NodeProto::kMetadataPropsFieldNumber, kUnread},
      {kNode, NodeProto::kDeviceConfigurationsFieldNumber, kUnread},
      {kAttribute, AttributeProto::kTFieldNumber, kTensor},
      {kAttribute, AttributeProto::kTensorsFieldNumber, kTensor},
      {kAttribute, AttributeProto::kGFieldNumber, kGraph},
      {kAttribute, AttributeProto::kGraphsFieldNumber, kGraph},
      {kAttribute, AttributeProto::kSparseTensorFieldNumber, kSparseTensor},
      {kAttribute, AttributeProto::kSparseTensorsFieldNumber, kSparseTensor},
      {kAttribute, AttributeProto::kTpFieldNumber, kType},
      {kAttribute, AttributeProto::kTypeProtosFieldNumber, kType},
      {kGraph, GraphProto::kNodeFieldNumber, kNode},
      {kGraph, GraphProto::kInitializerFieldNumber, kTensor},
      {kGraph, GraphProto::kSparseInitializerFieldNumber, kSparseTensor},
      {kGraph, GraphProto::kInputFieldNumber, kValueInfo},
      {kGraph, GraphProto::kOutputFieldNumber, kValueInfo},
      {kGraph, GraphProto::kValueInfoFieldNumber, kValueInfo},
      {kGraph, GraphProto::kQuantizationAnnotationFieldNumber, kUnread},
      {kGraph, GraphProto::kMetadataPropsFieldNumber, kUnread},
      {kTensor, TensorProto::kExternalDataFieldNumber, kLeaf},
      {kTensor, TensorProto::kMetadataPropsFieldNumber, kUnread},
      {kSparseTensor, SparseTensorProto::kValuesFieldNumber, kTensor},
      {kSparseTensor, SparseTensorProto::kIndicesFieldNumber, kTensor},
      {kValueInfo, ValueInfoProto::kTypeFieldNumber, kType},
      {kValueInfo, ValueInfoProto::kMetadataPropsFieldNumber, kUnread},
      {kType, TypeProto::kTensorTypeFieldNumber, kTensorType},
      {kType, TypeProto::kSparseTensorTypeFieldNumber, kTensorType},
      {kType, TypeProto::kSequenceTypeFieldNumber, kContainerType},
      {kType, TypeProto::kOptionalTypeFieldNumber, kContainerType},
      {kType, TypeProto::kMapTypeFieldNumber, kMapType},
      {kTensorType, TypeProto::Tensor::kShapeFieldNumber, kShape},
      {kContainerType, TypeProto::Sequence::kElemTypeFieldNumber, kType},
      {kMapType, TypeProto::Map::kValueTypeFieldNumber, kType},
      {kShape, TensorShapeProto::kDimFieldNumber, kLeaf},
      {kFunction, FunctionProto::kNodeFieldNumber, kNode},
      {kFunction, FunctionProto::kAttributeProtoFieldNumber, kAttribute},
      {kFunction, FunctionProto::kOpsetImportFieldNumber, kLeaf},
      {kFunction, FunctionProto::kValueInfoFieldNumber, kUnread},
      {kFunction, FunctionProto::kMetadataPropsFieldNumber, kUnread},
      {kModel, ModelProto::kGraphFieldNumber, kGraph},
      {kModel, ModelProto::kFunctionsFieldNumber, kFunction},
      {kModel, ModelProto::kOpsetImportFieldNumber, kLeaf},
      {kModel, ModelProto::kMetadataPropsFieldNumber, kLeaf},
      {kModel, ModelProto::kTrainingInfoFieldNumber, kUnread},
      {kModel, ModelProto::kConfigurationFieldNumber, kUnread},
  });
}();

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

// Copies a serialised model, without the elements of its large tensors, and holds it to the limits
// before protobuf has spent memory or stack on it.
class Slimmer {
 public:
  // `charge` grows by an estimate of what the copy will take once it is parsed.
  Slimmer(const ByteSource& source, io::CodedInputStream& in, Charge& charge)
      : source_(source), in_(in), charge_(charge) {}

  // How many graphs and types a message lies within.
  struct Depth {
    size_t graphs = 0;
    size_t types = 0;
  };

  // For the message that ends at `end`.
  Status Copy(Message message, uint64_t end, Depth depth, std::string& out) {
    TENON_CHECK(Count(message, depth));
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
      const std::optional<Message> child = ChildOf(message, field);
      if (child == Message::kUnread) {
        if (!in_.Skip(range.size())) return Damaged();
        continue;
      }
      if (child) {
        TENON_CHECK(Copy(*child, range.end, depth, payload));
      } else if (is_first_elements && range.size() > static_cast<int>(kSmallConstantBytes)) {
        if (!in_.Skip(range.size())) return Damaged();
        held_back = range;
        continue;
      } else {
        TENON_CHECK(charge_.Add(sizeof(std::string) + range.size()));
        if (!in_.ReadString(&payload, range.size())) return Damaged();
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

  Status Count(Message message, Depth& depth) {
    if (message == Message::kGraph && ++depth.graphs > kMaxGraphDepth) {
      return InvalidModel("expected graphs nested at most {} deep, found more", kMaxGraphDepth);
    }
    if (message == Message::kType && ++depth.types > kMaxTypeDepth) {
      return InvalidModel("expected types nested at most {} deep, found more", kMaxTypeDepth);
    }
    if (message == Message::kNode && ++node_count_ > kMaxNodes) {
      return InvalidModel("expected at most {} nodes, found more", kMaxNodes);
    }
    if (++message_count_ > kMaxMessages) {
      return InvalidModel(
          "expected at most {} attributes, tensors, dimensions and the like, found more",
          kMaxMessages);
    }
    return charge_.Add(sizeof(onnx::AttributeProto));
  }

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
  Charge& charge_;
  size_t node_count_ = 0;
  size_t message_count_ = 0;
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
  Charge charge(Budget::Current());
  Status copied = Slimmer(source, in, charge).Copy(Message::kModel, source.size(), {}, slim);
  TENON_CHECK(stream.TakeFailure());
  TENON_CHECK(std::move(copied));
  io::CodedInputStream slim_in(reinterpret_cast<const uint8_t*>(slim.data()),
                               static_cast<int>(slim.size()));
  // A graph is three messages deep, and a type two.
  slim_in.SetRecursionLimit(3 * kMaxGraphDepth + 2 * kMaxTypeDepth + 8);
  if (!model.ParseFromCodedStream(&slim_in)) return Damaged();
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
