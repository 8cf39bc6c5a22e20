// The formats of tensor files. Decoders check everything and fail on what is damaged.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "array.h"

namespace tenon::cli {

// What a value is meant to be. Only JSON needs it: the other formats describe themselves.
struct Target {
  ElementType type = ElementType::kUndefined;
  Shape shape;  // Supplies the extents inside an empty list. They may be negative, for unknown.
  ValueKind kind = ValueKind::kTensor;  // `type` is that of a map's keys.
  std::vector<Target> item;             // One, for a sequence's members or a map's values.
};

// Called with the name of each tensor in a file, "" if it has none. No target means "skip it".
using Selector = std::function<std::optional<Target>(const std::string& name)>;

// NumPy's .npy.
bool IsNpy(std::string_view bytes);
Array DecodeNpy(std::string_view bytes);
std::string EncodeNpy(const Array& array);

// NumPy's .npz: a zip archive of .npy files. The compressed ones that are selected may inflate to
// `memory_limit` bytes together.
bool IsNpz(std::string_view bytes);
std::vector<NamedArray> DecodeNpz(std::string_view bytes, const Selector& select,
                                  uint64_t memory_limit = UINT64_MAX);
std::string EncodeNpz(std::span<const NamedArray> arrays);

// ONNX's TensorProto.
NamedArray DecodeTensorProto(std::string_view bytes);
std::string EncodeTensorProto(const NamedArray& named);

// One value, or an object of values by name. A tensor is nested lists, a sequence is a list, and a
// map, which must have a name, is an object.
std::vector<NamedArray> DecodeJson(std::string_view bytes, const Selector& select);

}  // namespace tenon::cli
