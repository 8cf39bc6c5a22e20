// D = epilogue(alpha * op(A) op(B) + beta * C + bias), for column-major matrices.
#include <cublasLt.h>

#include <cmath>
#include <cstring>

#include "emulated/stand_ins/numbers.h"

using namespace tenon::emulated;

namespace {

constexpr cublasStatus_t kOk = CUBLAS_STATUS_SUCCESS;

struct Layout {
  Number number;
  int64_t rows, columns, leading;
  int32_t count = 1;
  int64_t step = 0;

  int64_t At(int64_t matrix, int64_t row, int64_t column, bool transposed = false) const {
    return matrix * step + (transposed ? row * leading + column : column * leading + row);
  }
};

struct Operation {
  cublasComputeType_t compute;
  int32_t transposes_a = CUBLAS_OP_N;
  int32_t transposes_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

template <class T>
cublasStatus_t Set(T& field, const void* value, size_t size) {
  if (size != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, size);
  return kOk;
}

float Activate(uint32_t epilogue, float x) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return std::max(x, 0.0F);
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) == 0) return x;
  return x / 2 * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x)));
}

}  // namespace

const char* cublasLtGetStatusName(cublasStatus_t) { return "STAND_IN_STATUS"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return Make<int>(handle), kOk; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<int>(handle), kOk; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  if (leading < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  const Number number = type == CUDA_R_32F
                            ? Number::kFloat32
                            : (type == CUDA_R_16F ? Number::kFloat16 : Number::kBfloat16);
  return Make(layout,
              Layout{number, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading}),
         kOk;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout), kOk;
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return Set(As<Layout>(layout).count, value, size);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return Set(As<Layout>(layout).step, value, size);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t) {
  return Make(operation, Operation{compute}), kOk;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return Destroy<Operation>(operation), kOk;
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  auto& operation = As<Operation>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return Set(operation.transposes_a, value, size);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return Set(operation.transposes_b, value, size);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return Set(operation.epilogue, value, size);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return Set(operation.bias, value, size);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Make<int>(preference), kOk;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<int>(preference), kOk;
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void*, size_t size) {
  return size == (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4)
             ? kOk
             : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  if (HasFault("unsupported in plan")) return CUBLAS_STATUS_NOT_SUPPORTED;
  results->workspaceSize = kWorkspace;
  *found = 1;
  return kOk;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t handle, const void* alpha,
                              const void* A, cublasLtMatrixLayout_t a_layout, const void* B,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* C,
                              cublasLtMatrixLayout_t c_layout, void* D,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*,
                              void* workspace, size_t workspace_size, cudaStream_t stream) {
  if (HasFault("unsupported in run")) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (HasFault("failure")) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto op = As<Operation>(handle);
  const auto a = As<Layout>(a_layout), b = As<Layout>(b_layout), c = As<Layout>(c_layout),
             d = As<Layout>(d_layout);
  const bool flips_a = op.transposes_a == CUBLAS_OP_T;
  const bool flips_b = op.transposes_b == CUBLAS_OP_T;
  const int64_t depth = flips_a ? a.rows : a.columns;
  if ((flips_a ? a.columns : a.rows) != d.rows || (flips_b ? b.rows : b.columns) != d.columns ||
      (flips_b ? b.columns : b.rows) != depth || a.count != d.count || b.count != d.count) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  Count(op.compute == CUBLAS_COMPUTE_32F ? "cublas" : "cublas in tf32");
  Enqueue(stream, [=, scale = *static_cast<const float*>(alpha),
                   c_scale = *static_cast<const float*>(beta)] {
    CheckWorkspace(workspace, workspace_size);
    const Numbers left(a.number, A), right(b.number, B), addend(c.number, C),
        bias(d.number, op.bias);
    for (int64_t i = 0; i < d.count * d.rows * d.columns; ++i) {
      const int64_t row = i % d.rows, column = i / d.rows % d.columns,
                    matrix = i / d.rows / d.columns;
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum +=
            left.Read(a.At(matrix, row, k, flips_a)) * right.Read(b.At(matrix, k, column, flips_b));
      }
      sum *= scale;
      if (c_scale != 0) sum += c_scale * addend.Read(c.At(matrix, row, column));
      if ((op.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) sum += bias.Read(row);
      Numbers(d.number, D).Write(d.At(matrix, row, column), Activate(op.epilogue, sum));
    }
  });
  return kOk;
}
