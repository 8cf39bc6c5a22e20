// Convolutions on cuDNN. All use its implicit GEMM, which is the algorithm that channels-last
// images and the fused call have, so a new shape costs no search.
#include <cudnn.h>

#include <mutex>

#include "cuda/libraries.h"
#include "gpu/handles.h"
#include "gpu/shared_library.h"

// cuDNN 9 deprecates these calls in favour of graphs, which compile kernels for each new shape.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tenon::cuda {
namespace {

// clang-format off
#define TENON_CUDNN_FUNCTIONS(F)             \
  F(cudnnCreate)                             \
  F(cudnnDestroy)                            \
  F(cudnnGetErrorString)                     \
  F(cudnnSetStream)                          \
  F(cudnnCreateTensorDescriptor)             \
  F(cudnnDestroyTensorDescriptor)            \
  F(cudnnSetTensor4dDescriptor)              \
  F(cudnnCreateFilterDescriptor)             \
  F(cudnnDestroyFilterDescriptor)            \
  F(cudnnSetFilter4dDescriptor)              \
  F(cudnnCreateConvolutionDescriptor)        \
  F(cudnnDestroyConvolutionDescriptor)       \
  F(cudnnSetConvolution2dDescriptor)         \
  F(cudnnSetConvolutionGroupCount)           \
  F(cudnnSetConvolutionMathType)             \
  F(cudnnCreateActivationDescriptor)         \
  F(cudnnDestroyActivationDescriptor)        \
  F(cudnnSetActivationDescriptor)            \
  F(cudnnGetConvolutionForwardWorkspaceSize) \
  F(cudnnConvolutionForward)                 \
  F(cudnnConvolutionBiasActivationForward)
// clang-format on

// For where `api` names an Api.
#define TENON_CUDNN(function, ...) api.Check(api.function(__VA_ARGS__), #function)

constexpr auto kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

struct Api {
  TENON_DECLARE_FUNCTION(cudnnGetVersion)
  TENON_DECLARE_FUNCTION(cudnnGetCudartVersion)
  TENON_CUDNN_FUNCTIONS(TENON_DECLARE_FUNCTION)

  static Result<Api> Load(const std::string& folder) {
    TENON_TRY(const auto library,
              gpu::SharedLibrary::Open(Format("{}libcudnn.so.{}", folder, CUDNN_MAJOR))
                  .In("cuDNN is missing"));
    Api api;
    TENON_CHECK(api.Find(library).In("cuDNN does not match"));
    return api;
  }

  Status Find(const gpu::SharedLibrary& library) {
    TENON_FIND_FUNCTION(cudnnGetVersion)
    TENON_FIND_FUNCTION(cudnnGetCudartVersion)
    const size_t version = cudnnGetVersion();
    const size_t major = version / (version < 90000 ? 1000 : 10000);
    const size_t cuda_major = cudnnGetCudartVersion() / 1000;
    if (major != CUDNN_MAJOR || cuda_major != CUDART_VERSION / 1000) {
      return Fail(ErrorCode::kUnavailable, "expected version {} for CUDA {}, found {} for CUDA {}",
                  CUDNN_MAJOR, CUDART_VERSION / 1000, major, cuda_major);
    }
    TENON_CUDNN_FUNCTIONS(TENON_FIND_FUNCTION)
    return {};
  }

  Status Check(cudnnStatus_t status, const char* call) const {
    if (status == CUDNN_STATUS_SUCCESS) return {};
    // From version 9 on, the thousands of a status are its category.
    const bool is_unsupported =
        status == CUDNN_STATUS_NOT_SUPPORTED ||
        (status >= 1000 && status / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED);
    return Fail(is_unsupported ? ErrorCode::kNotImplemented : ErrorCode::kFailed, "{}: {}", call,
                cudnnGetErrorString(status));
  }
};

template <class Handle>
using Owned = gpu::LibraryObject<Api, Handle, cudnnStatus_t>;

// A handle has one stream, and serves one thread at a time.
struct Context {
  explicit Context(const Api& library) : api(library) {}

  const Api api;
  Owned<cudnnHandle_t> cudnn{api, api.cudnnDestroy};
  std::mutex mutex;
};

class Convolution final : public gpu::LibraryCall {
 public:
  explicit Convolution(Context& context) : context_(context), api(context.api) {}

  Status Plan(const gpu::ConvolutionArgs& args, bool tf32) {
    const gpu::Type given = args.x.type;
    const auto type = given == TENON_FLOAT32
                          ? CUDNN_DATA_FLOAT
                          : (given == TENON_FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16);
    const auto& [depth, height, width] = args.windows.axes;
    const int64_t batch = args.windows.batch;
    const int64_t filters = args.groups * args.filters;
    const auto describe = [&](Image& image, int n, int c, int h, int w) -> Status {
      TENON_CHECK(TENON_CUDNN(cudnnCreateTensorDescriptor, &image.handle));
      return TENON_CUDNN(cudnnSetTensor4dDescriptor, image.handle, CUDNN_TENSOR_NHWC, type, n, c, h,
                         w);
    };
    TENON_CHECK(describe(x_, batch, args.groups * args.channels, height.input, width.input));
    TENON_CHECK(describe(y_, batch, filters, height.output, width.output));
    TENON_CHECK(describe(bias_, 1, filters, 1, 1));
    TENON_CHECK(TENON_CUDNN(cudnnCreateFilterDescriptor, &w_.handle));
    TENON_CHECK(TENON_CUDNN(cudnnSetFilter4dDescriptor, w_.handle, type, CUDNN_TENSOR_NHWC, filters,
                            args.channels, height.kernel, width.kernel));

    TENON_CHECK(TENON_CUDNN(cudnnCreateConvolutionDescriptor, &window_.handle));
    TENON_CHECK(TENON_CUDNN(cudnnSetConvolution2dDescriptor, window_.handle, height.pad_begin,
                            width.pad_begin, height.stride, width.stride, height.dilation,
                            width.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    TENON_CHECK(TENON_CUDNN(cudnnSetConvolutionGroupCount, window_.handle, args.groups));
    // Every kind of math but this one permits TF32.
    const auto math = given == TENON_FLOAT32 && !tf32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH;
    TENON_CHECK(TENON_CUDNN(cudnnSetConvolutionMathType, window_.handle, math));

    activates = args.epilogue.bias.type != TENON_UNDEFINED &&
                args.epilogue.activation.kind == kit::Activation::Kind::kRelu;
    TENON_CHECK(TENON_CUDNN(cudnnCreateActivationDescriptor, &activation_.handle));
    TENON_CHECK(TENON_CUDNN(cudnnSetActivationDescriptor, activation_.handle,
                            activates ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
                            CUDNN_NOT_PROPAGATE_NAN, 0));
    const std::lock_guard lock(context_.mutex);
    return TENON_CUDNN(cudnnGetConvolutionForwardWorkspaceSize, context_.cudnn.handle, x_.handle,
                       w_.handle, window_.handle, y_.handle, kAlgorithm, &workspace_size);
  }

  Result<bool> Run(gpu::Stream stream, const void* x, const void* weights,
                   const gpu::Epilogue& epilogue, void* workspace) const override {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    void* const y = epilogue.y.data;
    const void* const residual = epilogue.residual.data;
    const std::lock_guard lock(context_.mutex);
    auto* const handle = context_.cudnn.handle;
    TENON_CHECK(TENON_CUDNN(cudnnSetStream, handle, static_cast<cudaStream_t>(stream)));
    Status status =
        epilogue.bias.data == nullptr
            ? TENON_CUDNN(cudnnConvolutionForward, handle, &kOne, x_.handle, x, w_.handle, weights,
                          window_.handle, kAlgorithm, workspace, workspace_size, &kZero, y_.handle,
                          y)
            : TENON_CUDNN(cudnnConvolutionBiasActivationForward, handle, &kOne, x_.handle, x,
                          w_.handle, weights, window_.handle, kAlgorithm, workspace, workspace_size,
                          residual != nullptr ? &kOne : &kZero, y_.handle,
                          residual != nullptr ? residual : y, bias_.handle, epilogue.bias.data,
                          activation_.handle, y_.handle, y);
    // The stream may be gone by the time that the handle is next used.
    TENON_CHECK(TENON_CUDNN(cudnnSetStream, handle, nullptr));
    if (status.ok() || status.code() == ErrorCode::kNotImplemented) return status.ok();
    return status;
  }

 private:
  using Image = Owned<cudnnTensorDescriptor_t>;

  Context& context_;
  const Api& api;
  Image x_{api, api.cudnnDestroyTensorDescriptor};
  Image y_{api, api.cudnnDestroyTensorDescriptor};
  Image bias_{api, api.cudnnDestroyTensorDescriptor};
  Owned<cudnnFilterDescriptor_t> w_{api, api.cudnnDestroyFilterDescriptor};
  Owned<cudnnConvolutionDescriptor_t> window_{api, api.cudnnDestroyConvolutionDescriptor};
  Owned<cudnnActivationDescriptor_t> activation_{api, api.cudnnDestroyActivationDescriptor};
};

struct Cudnn final : gpu::Libraries {
  Cudnn(const Api& api, bool allow_tf32) : context(api), tf32(allow_tf32) {}

  using Libraries::Plan;
  Result<std::unique_ptr<gpu::LibraryCall>> Plan(const gpu::ConvolutionArgs& args) override {
    // Only the fused call adds a residual, and it needs a bias.
    const gpu::Epilogue& epilogue = args.epilogue;
    if (epilogue.residual.type != TENON_UNDEFINED && epilogue.bias.type == TENON_UNDEFINED)
      return nullptr;
    auto convolution = std::make_unique<Convolution>(context);
    Status planned = convolution->Plan(args, tf32);
    if (planned.ok()) return convolution;
    if (planned.code() == ErrorCode::kNotImplemented) return nullptr;
    return planned;
  }

  Context context;
  const bool tf32;
};

}  // namespace

Status CheckCudnn(const std::string& folder) { return Api::Load(folder).status(); }

Result<std::unique_ptr<gpu::Libraries>> OpenCudnn(const LibraryOptions& options) {
  TENON_TRY(const Api api, Api::Load(options.folder));
  auto cudnn = std::make_unique<Cudnn>(api, options.tf32);
  TENON_CHECK(TENON_CUDNN(cudnnCreate, &cudnn->context.cudnn.handle));
  return cudnn;
}

}  // namespace tenon::cuda
