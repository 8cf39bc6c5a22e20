// Between a program's sparse tensors and the core's dense ones.
#include <algorithm>
#include <cstring>

#include "sparse.h"

namespace tenon::capi {
namespace {

bool IsDeclaredSparse(const std::vector<core::DeclaredValue>& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &core::DeclaredValue::name);
  return found != values.end() && found->type.is_sparse;
}

Result<size_t> ElementSize(ElementType type) {
  if (BitsOf(type) >= 8) return ByteSize(type, 1);
  return NotImplemented("a sparse tensor of {} cannot enter or leave a model", type);
}

void CopyElement(const core::Value& from, int64_t index, const core::Value& to, int64_t place,
                 size_t size) {
  if (!from.holds_numbers()) return to.SetString(place, from.StringAt(index));
  std::memcpy(to.data<char>() + place * size, from.data<char>() + index * size, size);
}

// Where each value goes among the dense elements.
Result<std::vector<int64_t>> PlacesOf(const SparseTensor& sparse) {
  const int64_t count = sparse.values.element_count();
  std::vector<int64_t> places(count);
  if (count == 0) return places;
  const auto* const indices = sparse.indices[0].data<const int64_t>();
  const bool is_csr = sparse.format == ORT_SPARSE_CSRC;
  const bool is_flat = !is_csr && sparse.indices[0].shape().size() == 1;
  const Shape matrix = is_flat ? Shape{1, ElementCount(sparse.dense_shape)} : sparse.dense_shape;
  if (matrix.size() != 2)
    return InvalidArgument("pairs of indices: expected a matrix, found shape {}", matrix);
  const auto* const starts = is_csr ? sparse.indices[1].data<const int64_t>() : nullptr;
  if (is_csr && (starts[0] != 0 || starts[matrix[0]] != count ||
                 !std::is_sorted(starts, starts + matrix[0] + 1))) {
    return InvalidArgument("expected outer indices that rise from 0 to {}", count);
  }
  for (int64_t i = 0, row = 0; i < count; ++i) {
    while (is_csr && starts[row + 1] <= i) ++row;
    const bool is_pair = !is_csr && !is_flat;
    if (is_pair) row = indices[2 * i];
    const int64_t column = indices[is_pair ? 2 * i + 1 : i];
    if (row < 0 || row >= matrix[0] || column < 0 || column >= matrix[1]) {
      return InvalidArgument("the index of value {} lies outside shape {}", i, sparse.dense_shape);
    }
    places[i] = row * matrix[1] + column;
  }
  return places;
}

Result<core::Value> MakeDense(SparseTensor sparse) {
  if (sparse.format != ORT_SPARSE_COO && sparse.format != ORT_SPARSE_CSRC) {
    return InvalidArgument("expected a sparse tensor that is filled as COO or CSR");
  }
  if (!sparse.values.location().is_host()) {
    TENON_TRY(sparse.values, CopyTensor(sparse.values, core::HostAllocator()));
    for (core::Value& indices : sparse.indices) {
      TENON_TRY(indices, CopyTensor(indices, core::HostAllocator()));
    }
  }
  TENON_TRY(const size_t size, ElementSize(sparse.type));
  TENON_TRY(const std::vector<int64_t> places, PlacesOf(sparse));
  TENON_TRY(core::Value dense, core::Value::Allocate(sparse.type, sparse.dense_shape));
  if (dense.holds_numbers()) std::memset(dense.data(), 0, dense.byte_size());
  std::vector<bool> is_set(dense.element_count());
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (is_set[places[i]]) return InvalidArgument("the index of value {} is given twice", i);
    is_set[places[i]] = true;
    CopyElement(sparse.values, i, dense, places[i], size);
  }
  return dense;
}

Result<SparseTensor> MakeSparse(core::Value dense) {
  if (!dense.location().is_host()) {
    TENON_TRY(dense, CopyTensor(dense, core::HostAllocator()));
  }
  TENON_TRY(const size_t size, ElementSize(dense.type()));
  std::vector<int64_t> places;
  for (int64_t i = 0, count = dense.element_count(); i < count; ++i) {
    const std::string_view bytes(dense.data<char>() + i * size, size);
    const bool is_zero = dense.holds_numbers()
                             ? bytes.find_first_not_of('\0') == std::string_view::npos
                             : dense.StringAt(i).empty();
    if (!is_zero) places.push_back(i);
  }
  SparseTensor sparse{dense.type(), ToShape(dense.shape()), core::HostAllocator(), ORT_SPARSE_COO};
  const int64_t count[] = {std::ssize(places)};
  TENON_TRY(sparse.values, core::Value::Allocate(dense.type(), count));
  TENON_TRY(sparse.indices.emplace_back(), core::Value::Allocate(ElementType::kInt64, count));
  sparse.indices[0].CopyElementsFrom(places.data());
  for (int64_t i = 0; i < count[0]; ++i) CopyElement(dense, places[i], sparse.values, i, size);
  return sparse;
}

}  // namespace

Result<core::Value> InputFor(const OrtSession& session, std::string_view name,
                             const OrtValue& value) {
  if (!value.sparse && !value.opaque) return value.core;
  if (value.opaque || !IsDeclaredSparse(session.core->info().inputs, name)) {
    return InvalidArgument("the model has no input \"{}\" of kind {}", name, KindOf(value));
  }
  return MakeDense(*value.sparse).In("input \"{}\"", name);
}

Result<OrtValue> OutputOf(const OrtSession& session, std::string_view name, core::Value value) {
  if (!value.is_tensor() || !IsDeclaredSparse(session.core->info().outputs, name))
    return OrtValue{std::move(value)};
  TENON_TRY(SparseTensor sparse, MakeSparse(std::move(value)).In("output \"{}\"", name));
  return OrtValue{.sparse = std::make_shared<SparseTensor>(std::move(sparse))};
}

}  // namespace tenon::capi
