// Matrix products on cuBLASLt. Its matrices are column-major, so it is asked for Y' = B' A'.
#include <cublasLt.h>

#include "cuda/libraries.h"
#include "gpu/handles.h"
#include "gpu/shared_library.h"

namespace tenon::cuda {
namespace {

// clang-format off
#define TENON_CUBLAS_FUNCTIONS(F)         \
  F(cublasLtCreate)                       \
  F(cublasLtDestroy)                      \
  F(cublasLtGetStatusName)                \
  F(cublasLtMatmul)                       \
  F(cublasLtMatmulAlgoGetHeuristic)       \
  F(cublasLtMatmulDescCreate)             \
  F(cublasLtMatmulDescDestroy)            \
  F(cublasLtMatmulDescSetAttribute)       \
  F(cublasLtMatmulPreferenceCreate)       \
  F(cublasLtMatmulPreferenceDestroy)      \
  F(cublasLtMatmulPreferenceSetAttribute) \
  F(cublasLtMatrixLayoutCreate)           \
  F(cublasLtMatrixLayoutDestroy)          \
  F(cublasLtMatrixLayoutSetAttribute)
// clang-format on

// For where `api` names an Api.
#define TENON_CUBLAS(function, ...) api.Check(api.function(__VA_ARGS__), #function)

struct Api {
  TENON_CUBLAS_FUNCTIONS(TENON_DECLARE_FUNCTION)

  static Result<Api> Load(const std::string& folder) {
    TENON_TRY(const auto library,
              gpu::SharedLibrary::Open(Format("{}libcublasLt.so.{}", folder, CUBLAS_VER_MAJOR))
                  .In("cuBLASLt is missing"));
    Api api;
    TENON_CHECK(api.Find(library).In("cuBLASLt does not match"));
    return api;
  }

  Status Find(const gpu::SharedLibrary& library) {
    TENON_CUBLAS_FUNCTIONS(TENON_FIND_FUNCTION)
    return {};
  }

  Status Check(cublasStatus_t status, const char* call) const {
    if (status == CUBLAS_STATUS_SUCCESS) return {};
    ErrorCode code = ErrorCode::kFailed;
    if (status == CUBLAS_STATUS_ALLOC_FAILED) code = ErrorCode::kOutOfMemory;
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) code = ErrorCode::kNotImplemented;
    return Fail(code, "{}: {}", call, cublasLtGetStatusName(status));
  }
};

template <class Handle>
using Owned = gpu::LibraryObject<Api, Handle, cublasStatus_t>;

class Product final : public gpu::LibraryCall {
 public:
  Product(const Api& library, cublasLtHandle_t handle) : api(library), handle_(handle) {}

  // Asks the heuristic, which runs nothing on the device.
  Status Plan(const gpu::ProductArgs& args, bool tf32) {
    const gpu::Epilogue& epilogue = args.epilogue;
    const gpu::Type type = epilogue.y.type;
    type_ = type == TENON_FLOAT32 ? CUDA_R_32F : (type == TENON_FLOAT16 ? CUDA_R_16F : CUDA_R_16BF);
    compute_ = tf32 && type == TENON_FLOAT32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    ChooseEpilogue(epilogue);
    // An operand whose depth is dense is, by columns, a matrix of depth by lines.
    const auto describe = [&](Layout& layout, const gpu::Operand& operand, int64_t lines) {
      const int64_t step = operand.stack.strides[0];
      return operand.depth_stride == 1 ? Describe(layout, args.depth, lines, args.count, step)
                                       : Describe(layout, lines, args.depth, args.count, step);
    };
    first_operation_ = args.b.depth_stride == 1 ? CUBLAS_OP_T : CUBLAS_OP_N;
    second_operation_ = args.a.depth_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T;
    TENON_CHECK(describe(first_, args.b, args.columns));
    TENON_CHECK(describe(second_, args.a, args.rows));
    TENON_CHECK(Describe(result_, args.columns, args.rows, args.count, args.rows * args.columns));
    return ChooseAlgorithm();
  }

  Result<bool> Run(gpu::Stream stream, const void* x, const void* weights,
                   const gpu::Epilogue& epilogue, void* workspace) const override {
    // It holds the address of the bias, so threads cannot share it.
    Operation operation{api, api.cublasLtMatmulDescDestroy};
    TENON_CHECK(Describe(operation, epilogue.bias.data));
    const void* const residual = epilogue.residual.data;
    const float beta = residual != nullptr ? 1 : 0;
    Status status = TENON_CUBLAS(
        cublasLtMatmul, handle_, operation.handle, &epilogue.alpha, weights, first_.handle, x,
        second_.handle, &beta, residual != nullptr ? residual : epilogue.y.data, result_.handle,
        epilogue.y.data, result_.handle, &algorithm_, workspace_size > 0 ? workspace : nullptr,
        workspace_size, static_cast<cudaStream_t>(stream));
    if (status.ok() || status.code() == ErrorCode::kNotImplemented) return status.ok();
    return status;
  }

 private:
  using Layout = Owned<cublasLtMatrixLayout_t>;
  using Operation = Owned<cublasLtMatmulDesc_t>;

  // The library's GELU is the form with tanh.
  void ChooseEpilogue(const gpu::Epilogue& epilogue) {
    using Kind = kit::Activation::Kind;
    const bool has_bias = epilogue.bias.type != TENON_UNDEFINED;
    const Kind kind = epilogue.activation.kind;
    epilogue_ = has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    if (kind == Kind::kRelu)
      epilogue_ = has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    if (kind == Kind::kGeluTanh)
      epilogue_ = has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    activates = kind == Kind::kRelu || kind == Kind::kGeluTanh;
  }

  Status Describe(Layout& layout, int64_t rows, int64_t columns, int64_t count,
                  int64_t step) const {
    TENON_CHECK(
        TENON_CUBLAS(cublasLtMatrixLayoutCreate, &layout.handle, type_, rows, columns, rows));
    if (count == 1) return {};
    const auto narrow_count = static_cast<int32_t>(count);
    TENON_CHECK(TENON_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout.handle,
                             CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &narrow_count,
                             sizeof narrow_count));
    return TENON_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout.handle,
                        CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step);
  }

  Status Describe(Operation& operation, const void* bias) const {
    TENON_CHECK(TENON_CUBLAS(cublasLtMatmulDescCreate, &operation.handle, compute_, CUDA_R_32F));
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      return TENON_CUBLAS(cublasLtMatmulDescSetAttribute, operation.handle, attribute, &value,
                          sizeof value);
    };
    TENON_CHECK(set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{first_operation_}));
    TENON_CHECK(set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{second_operation_}));
    TENON_CHECK(set(CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<uint32_t>(epilogue_)));
    return bias != nullptr ? set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias) : Status();
  }

  Status ChooseAlgorithm() {
    constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;  // What NVIDIA advises for Hopper.
    Operation operation{api, api.cublasLtMatmulDescDestroy};
    TENON_CHECK(Describe(operation, nullptr));
    Owned<cublasLtMatmulPreference_t> preference{api, api.cublasLtMatmulPreferenceDestroy};
    TENON_CHECK(TENON_CUBLAS(cublasLtMatmulPreferenceCreate, &preference.handle));
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      return TENON_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference.handle, attribute,
                          &value, sizeof value);
    };
    TENON_CHECK(set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace));
    // Partial sums stay in float32.
    TENON_CHECK(set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                    uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      TENON_CHECK(set(operand, uint32_t{kAlignment}));
    }
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    TENON_CHECK(TENON_CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle_, operation.handle,
                             first_.handle, second_.handle, result_.handle, result_.handle,
                             preference.handle, 1, &best, &found));
    if (found == 0) return NotImplemented("cuBLASLt has no algorithm");
    algorithm_ = best.algo;
    workspace_size = best.workspaceSize;
    return {};
  }

  const Api& api;
  cublasLtHandle_t handle_;
  cudaDataType type_{};
  cublasComputeType_t compute_ = CUBLAS_COMPUTE_32F;
  cublasLtEpilogue_t epilogue_ = CUBLASLT_EPILOGUE_DEFAULT;
  cublasOperation_t first_operation_{};
  cublasOperation_t second_operation_{};
  Layout first_{api, api.cublasLtMatrixLayoutDestroy};
  Layout second_{api, api.cublasLtMatrixLayoutDestroy};
  Layout result_{api, api.cublasLtMatrixLayoutDestroy};
  cublasLtMatmulAlgo_t algorithm_{};
};

bool Suits(const gpu::ProductArgs& args) {
  const gpu::Epilogue& epilogue = args.epilogue;
  const bool has_plain_bias =
      epilogue.bias.type == TENON_UNDEFINED ||
      (epilogue.beta == 1 && epilogue.bias_row_stride == 0 && epilogue.bias_column_stride == 1);
  // Every matrix of a stack must be as aligned as the first.
  const auto steps_well = [&](int64_t step) { return args.count == 1 || step % 8 == 0; };
  return has_plain_bias && args.depth > 0 && args.a.stack.rank == 1 && args.b.stack.rank == 1 &&
         steps_well(args.a.stack.strides[0]) && steps_well(args.b.stack.strides[0]) &&
         steps_well(args.rows * args.columns) &&
         std::max({args.count, args.rows, args.columns, args.depth}) <= INT32_MAX;
}

struct Cublas final : gpu::Libraries {
  Cublas(const Api& library, bool allow_tf32) : api(library), tf32(allow_tf32) {}

  using Libraries::Plan;
  Result<std::unique_ptr<gpu::LibraryCall>> Plan(const gpu::ProductArgs& args) override {
    if (!Suits(args)) return nullptr;
    auto product = std::make_unique<Product>(api, context.handle);
    Status planned = product->Plan(args, tf32);
    if (planned.ok()) return product;
    if (planned.code() == ErrorCode::kNotImplemented) return nullptr;
    return planned;
  }

  const Api api;
  const bool tf32;
  Owned<cublasLtHandle_t> context{api, api.cublasLtDestroy};
};

}  // namespace

Status CheckCublas(const std::string& folder) { return Api::Load(folder).status(); }

Result<std::unique_ptr<gpu::Libraries>> OpenCublas(const LibraryOptions& options) {
  TENON_TRY(const Api api, Api::Load(options.folder));
  auto cublas = std::make_unique<Cublas>(api, options.tf32);
  TENON_CHECK(TENON_CUBLAS(cublasLtCreate, &cublas->context.handle));
  return cublas;
}

}  // namespace tenon::cuda
