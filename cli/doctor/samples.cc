#include "doctor/samples.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "formats/formats.h"

namespace tenon::cli {
namespace {

// ---- Just enough of protobuf. Fields are numbered as in onnx.proto. -----------------------------

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string Int(uint64_t field, int64_t value) { return Varint(field << 3) + Varint(value); }

std::string Bytes(uint64_t field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}

std::string ValueInfo(const std::string& name, const Array& like) {
  std::string shape;
  for (const int64_t size : like.shape) shape += Bytes(/*dim*/ 1, Int(/*dim_value*/ 1, size));
  const std::string tensor =
      Int(/*elem_type*/ 1, static_cast<int64_t>(like.type)) + Bytes(/*shape*/ 2, shape);
  return Bytes(/*name*/ 1, name) + Bytes(/*type*/ 2, Bytes(/*tensor_type*/ 1, tensor));
}

// A node's attribute.
std::string Ints(const std::string& name, const Shape& values) {
  std::string attribute = Bytes(/*name*/ 1, name) + Int(/*type*/ 20, /*INTS*/ 7);
  for (const int64_t value : values) attribute += Int(/*ints*/ 8, value);
  return Bytes(/*attribute*/ 5, attribute);
}

// y = op(x), or op(x, w) with a constant w.
Sample Make(const std::string& op_type, const Array& x, const Array* w, const Array& y,
            const std::string& attributes = "") {
  const std::string node = Bytes(/*input*/ 1, "x") + (w != nullptr ? Bytes(1, "w") : "") +
                           Bytes(/*output*/ 2, "y") + Bytes(/*name*/ 3, "sample") +
                           Bytes(/*op_type*/ 4, op_type) + attributes;
  std::string graph = Bytes(/*node*/ 1, node) + Bytes(/*name*/ 2, op_type) +
                      Bytes(/*input*/ 11, ValueInfo("x", x)) +
                      Bytes(/*output*/ 12, ValueInfo("y", y));
  if (w != nullptr) graph += Bytes(/*initializer*/ 5, EncodeTensorProto({"w", *w}));
  return {op_type,
          Int(/*ir_version*/ 1, 8) + Bytes(/*graph*/ 7, graph) +
              Bytes(/*opset_import*/ 8, Int(/*version*/ 2, 17)),
          x, y};
}

// ---- The operators ------------------------------------------------------------------------------

using Formula = std::function<Number(int64_t index)>;

Array Floats(const Shape& shape, const Formula& element) {
  Array array{ElementType::kFloat32, shape};
  for (int64_t i = 0; i < CountElements(shape); ++i) array.Append(i, element(i));
  return array;
}

// Halves from -2 to 2. Short sums of their products are exact even on a device that has 16 bits.
Array Halves(const Shape& shape, int64_t stride) {
  return Floats(shape, [=](int64_t i) { return ((i * stride + i / 9) % 9 - 4) / Number{2}; });
}

Number Sum(int64_t count, const Formula& term) {
  Number sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

}  // namespace

std::vector<Sample> MakeSamples() {
  const Array x = Halves({4, 8}, 2);
  const Array w = Halves({4, 8}, 5);
  const Array matrix = Halves({8, 3}, 4);
  const Array image = Halves({1, 2, 5, 5}, 7);
  const Array filters = Halves({3, 2, 2, 2}, 5);

  const auto map = [&](const Formula& element) { return Floats(x.shape, element); };
  const Array softmax = map([&](int64_t i) {
    return std::exp(x.Get(i)) / Sum(8, [&](int64_t k) { return std::exp(x.Get(i / 8 * 8 + k)); });
  });
  const Array product = Floats({4, 3}, [&](int64_t i) {
    return Sum(8, [&](int64_t k) { return x.Get(i / 3 * 8 + k) * matrix.Get(k * 3 + i % 3); });
  });
  // Element `tap` of the 2 by 2 window at `place` in a plane of 4 by 4 outputs.
  const auto pixel = [&](int64_t channel, int64_t place, int64_t tap) {
    return image.Get(channel * 25 + (place / 4 + tap / 2) * 5 + place % 4 + tap % 2);
  };
  const Array convolved = Floats({1, 3, 4, 4}, [&](int64_t i) {
    return Sum(
        8, [&](int64_t k) { return pixel(k / 4, i % 16, k % 4) * filters.Get(i / 16 * 8 + k); });
  });
  const Array pooled = Floats({1, 2, 4, 4}, [&](int64_t i) {
    const auto tap = [&](int64_t k) { return pixel(i / 16, i % 16, k); };
    return std::max({tap(0), tap(1), tap(2), tap(3)});
  });
  const std::string window = Ints("kernel_shape", {2, 2});
  return {
      Make("Add", x, &w, map([&](int64_t i) { return x.Get(i) + w.Get(i); })),
      Make("Conv", image, &filters, convolved, window),
      Make("Gemm", x, &matrix, product),
      Make("MatMul", x, &matrix, product),
      Make("MaxPool", image, nullptr, pooled, window),
      Make("Mul", x, &w, map([&](int64_t i) { return x.Get(i) * w.Get(i); })),
      Make("Neg", x, nullptr, map([&](int64_t i) { return -x.Get(i); })),
      Make("Relu", x, nullptr, map([&](int64_t i) { return std::max<Number>(x.Get(i), 0); })),
      Make("Sigmoid", x, nullptr, map([&](int64_t i) { return 1 / (1 + std::exp(-x.Get(i))); })),
      Make("Softmax", x, nullptr, softmax),
  };
}

}  // namespace tenon::cli
