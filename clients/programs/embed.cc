// Embeds a sentence by way of ONNX Runtime's C++ header, of any release from 1.15 on, with shared
// threads, an operator of its own and I/O binding. Arguments: the model, then token ids.
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>

namespace {

// The mean over a sentence's tokens, scaled to a length.
struct PoolKernel {
  float length;

  void Compute(OrtKernelContext* handle) const {
    const Ort::KernelContext context(handle);
    const Ort::ConstValue states = context.GetInput(0);
    const std::vector<int64_t> shape = states.GetTensorTypeAndShapeInfo().GetShape();
    const int64_t width = shape.back();
    auto* const sums = context.GetOutput(0, {width}).GetTensorMutableData<float>();
    std::fill_n(sums, width, 0.0F);
    for (int64_t i = 0; i < shape[1] * width; ++i) {
      sums[i % width] += states.GetTensorData<float>()[i];
    }
    const float norm = std::sqrt(std::inner_product(sums, sums + width, sums, 0.0F));
    for (int64_t i = 0; i < width; ++i) sums[i] *= length / norm;
  }
};

struct MeanPool : Ort::CustomOpBase<MeanPool, PoolKernel> {
  static void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) {
    return new PoolKernel{Ort::ConstKernelInfo(info).GetAttribute<float>("length")};
  }
  static const char* GetName() { return "MeanPool"; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static auto GetInputType(size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  static auto GetOutputType(size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) return 2;
  Ort::ThreadingOptions threads;
  threads.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1);
  const Ort::Env env(threads, ORT_LOGGING_LEVEL_WARNING, "embed");
  const MeanPool pool;
  Ort::CustomOpDomain domain("example");
  domain.Add(&pool);
  Ort::SessionOptions options;
  options.DisablePerSessionThreads().Add(domain);
  Ort::Session session(env, arguments[1], options);

  std::vector<int64_t> ids;
  for (int i = 2; i < count; ++i) ids.push_back(std::stoll(arguments[i]));
  std::vector<int64_t> ones(ids.size(), 1);
  std::vector<int64_t> zeros(ids.size(), 0);
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  const auto bind = [&](const char* name, std::vector<int64_t>& row) {
    const std::array<int64_t, 2> shape = {1, static_cast<int64_t>(row.size())};
    binding.BindInput(name,
                      Ort::Value::CreateTensor(host, row.data(), row.size(), shape.data(), 2));
  };
  bind("input_ids", ids);
  bind("attention_mask", ones);
  bind("token_type_ids", zeros);
  binding.BindOutput("embedding", host);
  session.Run(Ort::RunOptions(), binding);

  const Ort::AllocatorWithDefaultOptions allocator;
  std::cout << session.GetModelMetadata().GetProducerNameAllocated(allocator).get() << ':';
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    std::cout << ' ' << session.GetInputNameAllocated(i, allocator).get();
  }
  const std::vector<Ort::Value> results = binding.GetOutputValues();
  const size_t size = results[0].GetTensorTypeAndShapeInfo().GetElementCount();
  std::cout << " to " << binding.GetOutputNames()[0] << ' ' << size << '\n' << std::setprecision(9);
  for (size_t i = 0; i < size; ++i) std::cout << results[0].GetTensorData<float>()[i] << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
