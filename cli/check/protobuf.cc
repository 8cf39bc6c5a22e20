#include "check/protobuf.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "formats/bytes.h"
#include "formats/formats.h"
#include "runtime.h"

namespace tenon::cli::check {
namespace {

// Fields, numbered as in onnx.proto and onnx-data.proto.
enum { kModelIrVersion = 1, kModelGraph = 7, kModelOpset = 8, kOpsetVersion = 2 };
enum { kGraphName = 2, kGraphInitializer = 5, kGraphInput = 11, kGraphOutput = 12 };
enum { kValueName = 1, kValueType = 2, kTypeTensor = 1 };
enum { kTensorElementType = 1, kTensorShape = 2, kShapeDim = 1 };
enum { kMapKeys = 3, kMapStringKeys = 4, kMapValues = 5 };
enum { kFirstMember = 3, kLastMember = 7 };  // A sequence or an optional has one for each kind.

enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  uint64_t number;
  std::string_view content;  // Without its tag and size.
  std::string_view whole;
};

uint64_t ReadVarint(ByteReader& reader) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = reader.Integer(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  Fail("damaged: a number is longer than 10 bytes");
}

std::string_view ReadContent(ByteReader& reader, uint64_t wire_type) {
  if (wire_type == kSized) return reader.Take(ReadVarint(reader));
  if (wire_type == kFixed32) return reader.Take(4);
  if (wire_type == kFixed64) return reader.Take(8);
  if (wire_type != kVarint) Fail("damaged: {} is no type of field", wire_type);
  const std::string_view start = reader.rest();
  ReadVarint(reader);
  return start.substr(0, start.size() - reader.rest().size());
}

std::vector<Field> FieldsOf(std::string_view message) {
  std::vector<Field> fields;
  for (ByteReader reader(message); !reader.rest().empty();) {
    const std::string_view start = reader.rest();
    const uint64_t tag = ReadVarint(reader);
    const std::string_view content = ReadContent(reader, tag % 8);
    fields.push_back({tag / 8, content, start.substr(0, start.size() - reader.rest().size())});
  }
  return fields;
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string NumberField(uint64_t number, uint64_t value) {
  return Varint(number * 8 + kVarint) + Varint(value);
}

std::string SizedField(uint64_t number, std::string_view content) {
  return Varint(number * 8 + kSized).append(Varint(content.size())).append(content);
}

// Gives a field's new content, or nothing to remove the field.
using Editor = std::function<std::optional<std::string>(std::string_view content)>;

// Edits the fields that the numbers in `path` lead to.
std::string Edit(std::string_view message, const std::vector<uint64_t>& path, const Editor& edit) {
  std::string edited;
  for (const Field& field : FieldsOf(message)) {
    if (field.number != path[0]) {
      edited += field.whole;
    } else if (path.size() > 1) {
      edited += SizedField(field.number, Edit(field.content, {path.begin() + 1, path.end()}, edit));
    } else if (const std::optional<std::string> content = edit(field.content)) {
      edited += SizedField(field.number, *content);
    }
  }
  return edited;
}

std::string_view NameIn(std::string_view value_info) {
  for (const Field& field : FieldsOf(value_info)) {
    if (field.number == kValueName) return field.content;
  }
  return {};
}

std::vector<Array> DecodeMembers(std::string_view bytes, const TypeInfo& type) {
  std::vector<Array> members;
  for (const Field& field : FieldsOf(bytes)) {
    if (field.number < kFirstMember || field.number > kLastMember) continue;
    members.push_back(DecodeValue(field.content, type.item.at(0)));
  }
  return members;
}

Array DecodeMap(std::string_view bytes, const TypeInfo& type) {
  Array keys{ElementTypeOf(type), {0}};
  Array values{ElementTypeOf(type.item.at(0)), {0}};
  for (const Field& field : FieldsOf(bytes)) {
    if (field.number == kMapStringKeys && keys.type == ElementType::kString) {
      keys.strings.emplace_back(field.content);
      ++keys.shape[0];
    } else if (field.number == kMapKeys && IsIntegral(keys.type)) {
      for (ByteReader reader(field.content); !reader.rest().empty(); ++keys.shape[0]) {
        AppendInteger(keys.bytes, ReadVarint(reader), BitsOf(keys.type) / 8);
      }
    } else if (field.number == kMapValues) {
      for (const Array& value : DecodeMembers(field.content, type)) {
        if (value.type != values.type || value.length() != 1) {
          Fail("expected one {} for each key, found {}", NameOf(values.type), Describe(value));
        }
        values.bytes += value.bytes;
        values.strings.insert(values.strings.end(), value.strings.begin(), value.strings.end());
        ++values.shape[0];
      }
    }
  }
  if (keys.shape != values.shape) {
    Fail("the map has {} keys and {} values", keys.shape[0], values.shape[0]);
  }
  return {.kind = ValueKind::kMap, .items = {keys, values}};
}

}  // namespace

Array DecodeValue(std::string_view bytes, const TypeInfo& type) {
  if (type.kind == ONNX_TYPE_MAP) return DecodeMap(bytes, type);
  if (type.kind == ONNX_TYPE_SEQUENCE) {
    return {.kind = ValueKind::kSequence, .items = DecodeMembers(bytes, type)};
  }
  if (type.kind != ONNX_TYPE_OPTIONAL) return DecodeTensorProto(bytes).array;
  const std::vector<Array> content = DecodeMembers(bytes, type);
  return content.empty() ? Array{.kind = ValueKind::kOptional} : content[0];
}

std::string WithConstants(std::string_view model, std::span<const NamedArray> constants) {
  std::string edited = Edit(model, {kModelGraph, kGraphInput}, [&](std::string_view input) {
    const bool stays = std::ranges::count(constants, NameIn(input), &NamedArray::name) == 0;
    return stays ? std::optional<std::string>(input) : std::nullopt;
  });
  // Parsers merge a message that comes twice.
  for (const NamedArray& constant : constants) {
    edited += SizedField(kModelGraph, SizedField(kGraphInitializer, EncodeTensorProto(constant)));
  }
  return edited;
}

std::string WithFreeSizes(std::string_view model, std::span<const std::string> inputs) {
  const std::string edited = Edit(model, {kModelGraph, kGraphInput}, [&](std::string_view input) {
    if (std::ranges::count(inputs, NameIn(input)) == 0) return std::string(input);
    return Edit(input, {kValueType, kTypeTensor, kTensorShape, kShapeDim},
                [](std::string_view) { return std::string(); });
  });
  return Edit(edited, {kModelGraph, kGraphOutput, kValueType, kTypeTensor, kTensorShape},
              [](std::string_view) { return std::nullopt; });
}

std::string EmptyModel() {
  const std::string tensor = NumberField(kTensorElementType, TENON_FLOAT32);
  const std::string x =
      SizedField(kValueName, "x") + SizedField(kValueType, SizedField(kTypeTensor, tensor));
  const std::string graph =
      SizedField(kGraphName, "empty") + SizedField(kGraphInput, x) + SizedField(kGraphOutput, x);
  return NumberField(kModelIrVersion, 8) + SizedField(kModelGraph, graph) +
         SizedField(kModelOpset, NumberField(kOpsetVersion, 17));
}

}  // namespace tenon::cli::check
