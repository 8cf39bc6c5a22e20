// Making and reading sparse tensors.
#include "sparse.h"

namespace tenon::capi {
namespace {

// ONNX Runtime's code for most that is wrong with the parts of a sparse tensor.
template <class... Args>
Status Unfit(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kFailed, pattern, args...).In("sparse tensor");
}

Result<SparseTensor*> SparseIn(const OrtValue& value) {
  if (value.sparse) return value.sparse.get();
  return Fail(ErrorCode::kFailed, "expected a sparse tensor, found a value of kind {}",
              KindOf(value));
}

// The program's array, of a size that only its shape tells.
Result<core::Value> Lent(ElementType type, Dims shape, const void* data,
                         const core::Location& location) {
  return BorrowTensor(type, shape, data, SIZE_MAX, location);
}

// A sparse tensor's indices, in the program's memory.
struct Indices {
  struct Part {
    ElementType type;
    Shape shape;
    const void* data;
  };
  OrtSparseFormat format;
  std::vector<Part> parts;
};

Result<Indices> Coo(const core::Value& values, const int64_t* data, size_t given) {
  const int64_t count = values.element_count();
  if (std::cmp_equal(given, 2 * count))
    return Indices{ORT_SPARSE_COO, {{ElementType::kInt64, {count, 2}, data}}};
  if (std::cmp_equal(given, count))
    return Indices{ORT_SPARSE_COO, {{ElementType::kInt64, {count}, data}}};
  return InvalidArgument("expected {} or {} COO indices, found {}", count, 2 * count, given);
}

Result<Indices> Csr(const SparseTensor& sparse, const core::Value& values, const int64_t* inner,
                    size_t inner_count, const int64_t* outer, size_t outer_count) {
  if (sparse.dense_shape.size() != 2)
    return Unfit("CSR: expected a matrix, found shape {}", sparse.dense_shape);
  const int64_t count = values.element_count();
  const int64_t starts = count == 0 && outer_count == 0 ? 0 : sparse.dense_shape[0] + 1;
  if (std::cmp_not_equal(inner_count, count) || std::cmp_not_equal(outer_count, starts)) {
    return Unfit("expected {} inner and {} outer indices, found {} and {}", count, starts,
                 inner_count, outer_count);
  }
  return Indices{ORT_SPARSE_CSRC,
                 {{ElementType::kInt64, {count}, inner}, {ElementType::kInt64, {starts}, outer}}};
}

// The values are [rows of a block, its columns, blocks...], and the indices [2, blocks].
Result<Indices> Blocks(const core::Value& values, Dims shape, const int32_t* data) {
  const bool is_empty = values.element_count() == 0;
  if (!is_empty && values.shape().size() < 3) {
    return Unfit("blocks: expected values of rank 3 or more, found shape {}", values.shape());
  }
  const Shape expected = is_empty ? Shape{0} : Shape{2, ElementCount(values.shape().subspan(2))};
  if (!SameShape(shape, expected))
    return Unfit("expected indices of shape {}, found {}", expected, shape);
  return Indices{ORT_SPARSE_BLOCK_SPARSE, {{ElementType::kInt32, expected, data}}};
}

// Copies the indices if the tensor has an allocator.
Status Complete(SparseTensor& sparse, core::Value values, Result<Indices> indices,
                const core::Location& source) {
  TENON_TRY(const Indices checked, std::move(indices));
  std::vector<core::Value> parts;
  for (const auto& [type, shape, data] : checked.parts) {
    TENON_TRY(parts.emplace_back(), Lent(type, shape, data, source).In("indices"));
    if (!sparse.allocator) continue;
    TENON_TRY(parts.back(), CopyTensor(parts.back(), sparse.allocator));
  }
  sparse.format = checked.format;
  sparse.values = std::move(values);
  sparse.indices = std::move(parts);
  return {};
}

Result<SparseTensor*> Unfilled(const OrtValue& value, bool is_copied) {
  TENON_TRY(SparseTensor* const sparse, SparseIn(value));
  if (sparse->format != ORT_SPARSE_UNDEFINED) return Unfit("it has its indices already");
  if (is_copied == (sparse->allocator != nullptr)) return sparse;
  return Unfit(is_copied ? "it lies in the program's memory: give it indices with Use...Indices"
                         : "it has an allocator: fill it with FillSparseTensor...");
}

// Only blocks keep the shape of their values.
Result<core::Value> CopyValues(const SparseTensor& sparse, const OrtMemoryInfo& memory,
                               const int64_t* dims, size_t rank, const void* values, bool flatten) {
  TENON_REQUIRE_ARRAY(dims, rank);
  Shape shape(dims, dims + rank);
  TENON_CHECK(core::CheckedByteSize(sparse.type, shape).status());
  if (flatten) shape = {ElementCount(shape)};
  if (sparse.type != ElementType::kString) {
    TENON_TRY(const core::Value lent,
              Lent(sparse.type, shape, values, LocationOf(memory)).In("values"));
    return CopyTensor(lent, sparse.allocator);
  }
  TENON_TRY(core::Value copy, core::Value::Allocate(sparse.type, shape, sparse.allocator));
  OrtValue handle{copy};
  TENON_CHECK(
      FillStringTensor(&handle, static_cast<const char* const*>(values), copy.element_count()));
  return copy;
}

Result<const core::Value*> IndicesOf(const OrtValue& value, OrtSparseIndicesFormat which) {
  constexpr OrtSparseFormat kFormats[] = {ORT_SPARSE_COO, ORT_SPARSE_CSRC, ORT_SPARSE_CSRC,
                                          ORT_SPARSE_BLOCK_SPARSE};
  TENON_TRY(const SparseTensor* const sparse, SparseIn(value));
  if (static_cast<size_t>(which) >= std::size(kFormats) || kFormats[which] != sparse->format) {
    return Unfit("its format is {}, which has no indices of kind {}", int{sparse->format},
                 int{which});
  }
  return &sparse->indices[which == ORT_SPARSE_CSR_OUTER_INDICES ? 1 : 0];
}

Result<const core::Value*> ValuesOf(const OrtValue& value) {
  TENON_TRY(const SparseTensor* const sparse, SparseIn(value));
  if (sparse->values.is_none()) return Unfit("it has not been filled");
  return &sparse->values;
}

Result<std::shared_ptr<SparseTensor>> Make(ONNXTensorElementDataType type, const int64_t* dims,
                                           size_t rank) {
  TENON_REQUIRE_ARRAY(dims, rank);
  TENON_CHECK(core::CheckedByteSize(ToCore(type), {dims, rank}).status());
  return std::make_shared<SparseTensor>(SparseTensor{ToCore(type), Shape(dims, dims + rank)});
}

}  // namespace

Status IsSparseTensor(const OrtValue* value, int* out) {
  TENON_REQUIRE(value, out);
  *out = value->sparse ? 1 : 0;
  return {};
}

// ---- With copies --------------------------------------------------------------------------------

Status CreateSparseTensorAsOrtValue(OrtAllocator* allocator, const int64_t* dims, size_t rank,
                                    ONNXTensorElementDataType type, OrtValue** out) {
  TENON_REQUIRE(allocator, out);
  TENON_TRY(auto sparse, Make(type, dims, rank));
  TENON_TRY(sparse->allocator, ToCore(*allocator));
  *out = new OrtValue{.sparse = std::move(sparse)};
  return {};
}

Status FillSparseTensorCoo(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* values_dims,
                           size_t values_rank, const void* values, const int64_t* indices,
                           size_t index_count) {
  TENON_REQUIRE(value, memory);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/true));
  TENON_TRY(const core::Value copy,
            CopyValues(*sparse, *memory, values_dims, values_rank, values, /*flatten=*/true));
  return Complete(*sparse, copy, Coo(copy, indices, index_count), LocationOf(*memory));
}

Status FillSparseTensorCsr(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* values_dims,
                           size_t values_rank, const void* values, const int64_t* inner,
                           size_t inner_count, const int64_t* outer, size_t outer_count) {
  TENON_REQUIRE(value, memory);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/true));
  TENON_TRY(const core::Value copy,
            CopyValues(*sparse, *memory, values_dims, values_rank, values, /*flatten=*/true));
  return Complete(*sparse, copy, Csr(*sparse, copy, inner, inner_count, outer, outer_count),
                  LocationOf(*memory));
}

Status FillSparseTensorBlockSparse(OrtValue* value, const OrtMemoryInfo* memory,
                                   const int64_t* values_dims, size_t values_rank,
                                   const void* values, const int64_t* indices_dims,
                                   size_t indices_rank, const int32_t* indices) {
  TENON_REQUIRE(value, memory);
  TENON_REQUIRE_ARRAY(indices_dims, indices_rank);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/true));
  TENON_TRY(const core::Value copy,
            CopyValues(*sparse, *memory, values_dims, values_rank, values, /*flatten=*/false));
  return Complete(*sparse, copy, Blocks(copy, {indices_dims, indices_rank}, indices),
                  LocationOf(*memory));
}

// ---- Over the program's memory ------------------------------------------------------------------

Status CreateSparseTensorWithValuesAsOrtValue(const OrtMemoryInfo* memory, void* values,
                                              const int64_t* dims, size_t rank,
                                              const int64_t* values_dims, size_t values_rank,
                                              ONNXTensorElementDataType type, OrtValue** out) {
  TENON_REQUIRE(memory, out);
  TENON_REQUIRE_ARRAY(values_dims, values_rank);
  TENON_TRY(auto sparse, Make(type, dims, rank));
  TENON_TRY(sparse->values,
            Lent(sparse->type, {values_dims, values_rank}, values, LocationOf(*memory)));
  *out = new OrtValue{.sparse = std::move(sparse)};
  return {};
}

Status UseCooIndices(OrtValue* value, int64_t* indices, size_t index_count) {
  TENON_REQUIRE(value);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/false));
  const core::Value& values = sparse->values;
  return Complete(*sparse, values, Coo(values, indices, index_count), values.location());
}

Status UseCsrIndices(OrtValue* value, int64_t* inner, size_t inner_count, int64_t* outer,
                     size_t outer_count) {
  TENON_REQUIRE(value);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/false));
  const core::Value& values = sparse->values;
  return Complete(*sparse, values, Csr(*sparse, values, inner, inner_count, outer, outer_count),
                  values.location());
}

Status UseBlockSparseIndices(OrtValue* value, const int64_t* indices_dims, size_t indices_rank,
                             int32_t* indices) {
  TENON_REQUIRE(value);
  TENON_REQUIRE_ARRAY(indices_dims, indices_rank);
  TENON_TRY(SparseTensor* const sparse, Unfilled(*value, /*is_copied=*/false));
  const core::Value& values = sparse->values;
  return Complete(*sparse, values, Blocks(values, {indices_dims, indices_rank}, indices),
                  values.location());
}

// ---- Reading ------------------------------------------------------------------------------------

Status GetSparseTensorFormat(const OrtValue* value, OrtSparseFormat* out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const SparseTensor* const sparse, SparseIn(*value));
  *out = sparse->format;
  return {};
}

Status GetSparseTensorValuesTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const core::Value* const values, ValuesOf(*value));
  *out = NewTensorInfo(*values);
  return {};
}

Status GetSparseTensorValues(const OrtValue* value, const void** out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const core::Value* const values, ValuesOf(*value));
  if (!values->holds_numbers()) return InvalidArgument("read strings with GetStringTensorContent");
  *out = values->data();
  return {};
}

Status GetSparseTensorIndicesTypeShape(const OrtValue* value, OrtSparseIndicesFormat which,
                                       OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(value, out);
  TENON_TRY(const core::Value* const indices, IndicesOf(*value, which));
  *out = NewTensorInfo(*indices);
  return {};
}

Status GetSparseTensorIndices(const OrtValue* value, OrtSparseIndicesFormat which, size_t* count,
                              const void** out) {
  TENON_REQUIRE(value, count, out);
  TENON_TRY(const core::Value* const indices, IndicesOf(*value, which));
  *count = indices->element_count();
  *out = indices->data();
  return {};
}

}  // namespace tenon::capi
