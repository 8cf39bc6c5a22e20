// example.cu: the same library, with a kernel for the cuda provider too.
#include <cuda_runtime.h>
#include <tenon/plugin/library.h>

using namespace tenon::plugin;

__global__ void Scale(const float* x, const float* scale, float alpha, float* y, size_t count,
                      size_t columns) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = alpha * x[i] * scale[i % columns];
}

// The tensors are in device memory, and the session's GPU is the current one.
static tenon::Status OnCuda(KernelContext& run) {
  const auto x = run.input<float>(0), scale = run.input<float>(1);
  if (x.empty()) return {};
  Scale<<<(x.size() + 255) / 256, 256, 0, static_cast<cudaStream_t>(run.stream())>>>(
      x.data(), scale.data(), run.attribute<float>("alpha"), run.output<float>(0).data(), x.size(),
      scale.size());
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return {};
  return {tenon::ErrorCode::kFailed, cudaGetErrorString(error)};
}

static void OnCpu(KernelContext& run) {
  const auto x = run.input<float>(0), scale = run.input<float>(1);
  const auto y = run.output<float>(0);
  const float alpha = run.attribute<float>("alpha");
  for (size_t i = 0; i < y.size(); ++i) y[i] = alpha * x[i] * scale[i % scale.size()];
}

TENON_PLUGIN(plugin, "example", "1.0") {
  plugin.AddOperator(Operator("com.example", "ScaleColumns")
                         .Input("x", kTypes<float>, "[..., columns]")
                         .Input("scale", kTypes<float>, "[columns]")
                         .Output("y", kTypes<float>, "[..., columns]")
                         .Attribute<float>("alpha", 1)
                         .Kernel("cuda", OnCuda)
                         .Kernel("cpu", OnCpu));
}
