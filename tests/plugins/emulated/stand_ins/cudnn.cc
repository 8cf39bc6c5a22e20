// y = activation(alpha1 * convolution + alpha2 * z + bias), for channels-last images.
#include <cudnn.h>

#include <algorithm>

#include "emulated/stand_ins/numbers.h"

using namespace tenon::emulated;

namespace {

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;

// Also filters, which `n` then counts.
struct Image {
  Number number;
  int n, c, h, w;

  int64_t At(int64_t image, int64_t channel, int64_t row, int64_t column) const {
    return ((image * h + row) * w + column) * c + channel;
  }
};

struct Window {
  int pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

cudnnStatus_t Describe(Image& image, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c,
                       int h, int w) {
  if (format != CUDNN_TENSOR_NHWC || std::min({n, c, h, w}) < 1) return CUDNN_STATUS_BAD_PARAM;
  image = {type == CUDNN_DATA_FLOAT
               ? Number::kFloat32
               : (type == CUDNN_DATA_HALF ? Number::kFloat16 : Number::kBfloat16),
           n, c, h, w};
  return kOk;
}

struct Problem {
  Image x, w, y;
  Window window;
  const void *x_data, *w_data, *z_data, *bias;
  void* y_data;
  float alpha, z_scale;
  bool rectifies;

  bool IsConsistent() const {
    const auto size = [](int input, int pad, int kernel, int dilation, int stride) {
      return 1 + (input + 2 * pad - ((kernel - 1) * dilation + 1)) / stride;
    };
    return y.n == x.n && y.c == w.n && x.c == w.c * window.groups &&
           y.h == size(x.h, window.pad_h, w.h, window.dilation_h, window.stride_h) &&
           y.w == size(x.w, window.pad_w, w.w, window.dilation_w, window.stride_w);
  }

  float Convolve(int image, int filter, int row, int column) const {
    float sum = 0;
    for (int k = 0; k < w.h * w.w * w.c; ++k) {
      const int channel = k % w.c, j = k / w.c % w.w, i = k / w.c / w.w;
      const int top = row * window.stride_h - window.pad_h + i * window.dilation_h;
      const int left = column * window.stride_w - window.pad_w + j * window.dilation_w;
      if (top < 0 || top >= x.h || left < 0 || left >= x.w) continue;
      const int first = filter / (w.n / window.groups) * w.c;
      sum += Numbers(x.number, x_data).Read(x.At(image, first + channel, top, left)) *
             Numbers(w.number, w_data).Read(w.At(filter, channel, i, j));
    }
    return sum;
  }

  void Solve() const {
    for (int i = 0; i < y.n * y.h * y.w * y.c; ++i) {
      float sum =
          alpha * Convolve(i / y.c / y.w / y.h, i % y.c, i / y.c / y.w % y.h, i / y.c % y.w);
      if (z_scale != 0) sum += z_scale * Numbers(y.number, z_data).Read(i);
      if (bias != nullptr) sum += Numbers(y.number, bias).Read(i % y.c);
      Numbers(y.number, y_data).Write(i, rectifies ? std::max(sum, 0.0F) : sum);
    }
  }
};

cudnnStatus_t Queue(cudnnHandle_t handle, const Problem& problem, void* workspace,
                    size_t workspace_size) {
  if (HasFault("unsupported in run")) return CUDNN_STATUS_NOT_SUPPORTED;
  if (HasFault("failure")) return CUDNN_STATUS_EXECUTION_FAILED;
  if (!problem.IsConsistent()) return CUDNN_STATUS_BAD_PARAM;
  Count(problem.x.number == Number::kFloat32 && problem.window.math != CUDNN_FMA_MATH
            ? "cudnn in tf32"
            : "cudnn");
  Enqueue(As<cudaStream_t>(handle), [=] {
    CheckWorkspace(workspace, workspace_size);
    problem.Solve();
  });
  return kOk;
}

float ScaleAt(const void* address) { return *static_cast<const float*>(address); }

}  // namespace

size_t cudnnGetVersion() { return HasFault("old cudnn") ? 7605 : CUDNN_VERSION; }
size_t cudnnGetCudartVersion() { return HasFault("cudnn for old cuda") ? 11080 : CUDART_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t) { return "STAND_IN_STATUS"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return Make<cudaStream_t>(handle), kOk; }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return Destroy<cudaStream_t>(handle), kOk; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return As<cudaStream_t>(handle) = stream, kOk;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* image) {
  return Make<Image>(image), kOk;
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t image) {
  return Destroy<Image>(image), kOk;
}
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t image, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return Describe(As<Image>(image), format, type, n, c, h, w);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filters) {
  return Make<Image>(filters), kOk;
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filters) {
  return Destroy<Image>(filters), kOk;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filters, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return Describe(As<Image>(filters), format, type, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* window) {
  return Make<Window>(window), kOk;
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) {
  return Destroy<Window>(window), kOk;
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t) {
  As<Window>(window) = {pad_h, pad_w, u, v, dilation_h, dilation_w};
  return mode == CUDNN_CROSS_CORRELATION ? kOk : CUDNN_STATUS_BAD_PARAM;
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
  return As<Window>(window).groups = groups, kOk;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window,
                                          cudnnMathType_t math) {
  return As<Window>(window).math = math, kOk;
}

cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* rectifies) {
  return Make<bool>(rectifies), kOk;
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t rectifies) {
  return Destroy<bool>(rectifies), kOk;
}
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t rectifies,
                                           cudnnActivationMode_t mode, cudnnNanPropagation_t,
                                           double) {
  return As<bool>(rectifies) = mode == CUDNN_ACTIVATION_RELU, kOk;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                      cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t,
                                                      cudnnTensorDescriptor_t,
                                                      cudnnConvolutionFwdAlgo_t, size_t* size) {
  *size = kWorkspace;
  return HasFault("unsupported in plan") ? CUDNN_STATUS_NOT_SUPPORTED : kOk;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_image, const void* x,
                                      cudnnFilterDescriptor_t filters, const void* w,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t, void* workspace,
                                      size_t workspace_size, const void* beta,
                                      cudnnTensorDescriptor_t y_image, void* y) {
  return Queue(handle,
               {As<Image>(x_image), As<Image>(filters), As<Image>(y_image), As<Window>(window), x,
                w, y, nullptr, y, ScaleAt(alpha), ScaleAt(beta), false},
               workspace, workspace_size);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t x_image, const void* x,
    cudnnFilterDescriptor_t filters, const void* w, cudnnConvolutionDescriptor_t window,
    cudnnConvolutionFwdAlgo_t, void* workspace, size_t workspace_size, const void* alpha2,
    cudnnTensorDescriptor_t, const void* z, cudnnTensorDescriptor_t, const void* bias,
    cudnnActivationDescriptor_t rectifies, cudnnTensorDescriptor_t y_image, void* y) {
  return Queue(handle,
               {As<Image>(x_image), As<Image>(filters), As<Image>(y_image), As<Window>(window), x,
                w, z, bias, y, ScaleAt(alpha1), ScaleAt(alpha2), As<bool>(rectifies)},
               workspace, workspace_size);
}
