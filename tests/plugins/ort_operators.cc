// A library of custom operators in ONNX Runtime's style, as one built for its version 1 would be.
// test.Twice doubles floats, and throws at a negative one.
#include <tenon/ort_api.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace {

const OrtApi* ort = nullptr;

void Check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = ort->GetErrorMessage(status);
  ort->ReleaseStatus(status);
  throw std::runtime_error(message);
}

void Compute(void* /*kernel*/, OrtKernelContext* context) {
  const OrtValue* x = nullptr;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  size_t rank = 0, count = 0;
  Check(ort->KernelContext_GetInput(context, 0, &x));
  Check(ort->GetTensorTypeAndShape(x, &info));
  Check(ort->GetDimensionsCount(info, &rank));
  std::vector<int64_t> dims(rank);
  Check(ort->GetDimensions(info, dims.data(), rank));
  Check(ort->GetTensorShapeElementCount(info, &count));
  ort->ReleaseTensorTypeAndShapeInfo(info);

  OrtValue* y = nullptr;
  void *from = nullptr, *to = nullptr;
  Check(ort->KernelContext_GetOutput(context, 0, dims.data(), rank, &y));
  Check(ort->GetTensorMutableData(const_cast<OrtValue*>(x), &from));
  Check(ort->GetTensorMutableData(y, &to));
  for (size_t i = 0; i < count; ++i) {
    if (static_cast<float*>(from)[i] < 0) throw std::runtime_error("a negative number");
    static_cast<float*>(to)[i] = 2 * static_cast<float*>(from)[i];
  }
}

// What lies behind the struct of version 1 is garbage, which nobody may call.
OrtCustomOp Twice() {
  const auto one = [](const OrtCustomOp*) -> size_t { return 1; };
  const auto type = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  OrtCustomOp op;
  std::memset(&op, 0x5a, sizeof op);
  op.version = 1;
  op.CreateKernel = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*) {
    return std::malloc(1);
  };
  op.GetName = [](const OrtCustomOp*) { return "Twice"; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
  op.GetInputType = op.GetOutputType = type;
  op.GetInputTypeCount = op.GetOutputTypeCount = one;
  op.KernelCompute = Compute;
  op.KernelDestroy = std::free;
  // ONNX Runtime calls these two whatever the version.
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  return op;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  static const OrtCustomOp kTwice = Twice();
  ort = base->GetApi(1);
  OrtCustomOpDomain* domain = nullptr;  // It must outlive the sessions, and so is never released.
  if (OrtStatus* status = ort->CreateCustomOpDomain("test", &domain)) return status;
  if (OrtStatus* status = ort->CustomOpDomain_Add(domain, &kTwice)) return status;
  return ort->AddCustomOpDomain(options, domain);
}
