// Which plugin each of ONNX Runtime's provider calls reaches, and with which options.
#include <gtest/gtest.h>
#include <tenon/tenon.hpp>

#include <bit>
#include <cstdlib>
#include <map>

namespace tenon {
namespace {

const OrtApi& ort = OrtTable();
void* const kStream = std::bit_cast<void*>(uintptr_t{4096});

std::string MessageOf(OrtStatus* status) {
  std::string message = status != nullptr ? ort.GetErrorMessage(status) : "no error";
  ort.ReleaseStatus(status);
  return message;
}

void ExpectInvalid(OrtStatus* status, const std::string& cause) {
  ASSERT_NE(status, nullptr) << cause;
  EXPECT_EQ(ort.GetErrorCode(status), ORT_INVALID_ARGUMENT);
  const std::string message = MessageOf(status);
  EXPECT_NE(message.find(cause), std::string::npos) << message;
}

// What the echoing plugin says after append(options, arguments...), or else the whole error.
template <class Append, class... Arguments>
std::string Echo(Append append, Arguments... arguments) {
  setenv("TENON_PLUGIN_PATH", ECHO_PLUGINS, 1);
  const Env env;
  const SessionOptions options;
  ThrowOnError(append(options.get(), arguments...));
  OrtSession* session = nullptr;
  std::string message =
      MessageOf(ort.CreateSession(env.get(), DIGITS_MODEL, options.get(), &session));
  ort.ReleaseSession(session);
  const size_t start = message.find('<');
  if (start == std::string::npos) return message;
  return message.substr(start + 1, message.rfind('>') - start - 1);
}

template <class Call, class Target>
OrtStatus* WithPairs(Call call, Target* target, const std::map<std::string, std::string>& pairs) {
  std::vector<const char*> keys, values;
  for (const auto& [key, value] : pairs) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  return call(target, keys.data(), values.data(), keys.size());
}

template <class Call, class Settings>
std::string TextOf(Call call, const Settings* settings) {
  auto* const allocator = detail::Get<OrtAllocator*>(ort.GetAllocatorWithDefaultOptions);
  char* const raw = detail::Get<char*>(call, settings, allocator);
  std::string text = raw;
  allocator->Free(allocator, raw);
  return text;
}

TEST(ProviderCalls, PlainSymbols) {
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_CPU, 1), "no error");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_Dnnl, 1), "onednn");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_CUDA, 0), "cuda");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_CUDA, 2), "cuda device_id=2");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_DML, 1), "dml device_id=1");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_MIGraphX, 1), "migraphx device_id=1");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_ROCM, 1), "rocm device_id=1");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_Tensorrt, 1), "tensorrt device_id=1");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_CoreML, 4U), "coreml flags=4");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_Nnapi, 0U), "nnapi");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_OpenVINO, nullptr), "openvino");
  EXPECT_EQ(Echo(OrtSessionOptionsAppendExecutionProvider_OpenVINO, "GPU.1_FP16"),
            "openvino device_type=GPU.1 precision=FP16");
  ExpectInvalid(OrtSessionOptionsAppendExecutionProvider_CUDA(nullptr, 0), "options");
}

TEST(ProviderCalls, ByName) {
  const char* const keys[] = {"colour", "use_arena"};
  const char* const values[] = {"a:b,c", "1"};
  const auto append = ort.SessionOptionsAppendExecutionProvider;
  EXPECT_EQ(Echo(append, "XNNPACK", keys, values, 1U), "xnnpack colour=a:b,c");
  EXPECT_EQ(Echo(append, "DnnlExecutionProvider", keys, values, 2U), "onednn colour=a:b,c");
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_VitisAI, keys, values, 1U),
            "vitisai colour=a:b,c");
  const char* const type_key = "device_type";
  const char* const type = "CPU_FP32";
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_OpenVINO_V2, &type_key, &type, 1U),
            "openvino device_type=CPU precision=FP32");
}

TEST(ProviderCalls, GpuStructs) {
  OrtCUDAProviderOptions cuda{.device_id = 1, .gpu_mem_limit = 99, .user_compute_stream = kStream};
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_CUDA, &cuda),
            "cuda device_id=1 gpu_mem_limit=99");
  cuda = {.has_user_compute_stream = 1, .user_compute_stream = kStream};
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_CUDA, &cuda),
            "cuda has_user_compute_stream=1 user_compute_stream=4096");

  const OrtROCMProviderOptions rocm{.has_user_compute_stream = 1, .enable_hip_graph = 1};
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_ROCM, &rocm),
            "rocm enable_hip_graph=1 has_user_compute_stream=1 user_compute_stream=0");

  const int migraphx[] = {3, 1};
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_MIGraphX,
                 reinterpret_cast<const OrtMIGraphXProviderOptions*>(migraphx)),
            "migraphx device_id=3 migraphx_fp16_enable=1");
}

TEST(ProviderCalls, TensorRtStruct) {
  const auto append = ort.SessionOptionsAppendExecutionProvider_TensorRT;
  OrtTensorRTProviderOptions settings{
      .trt_max_workspace_size = 7, .trt_fp16_enable = 1, .trt_engine_cache_path = "here"};
  EXPECT_EQ(Echo(append, &settings), "tensorrt trt_fp16_enable=1 trt_max_workspace_size=7");
  settings = {.trt_engine_cache_enable = 1, .trt_engine_cache_path = "here"};
  EXPECT_EQ(Echo(append, &settings),
            "tensorrt trt_engine_cache_enable=1 trt_engine_cache_path=here");
  // What the plugin cannot do is an error, and is not dropped on the way.
  settings = {.trt_int8_enable = 1};
  EXPECT_NE(Echo(append, &settings).find("\"trt_int8_enable\""), std::string::npos);
}

TEST(ProviderCalls, OpenVinoStruct) {
  const auto append = ort.SessionOptionsAppendExecutionProvider_OpenVINO;
  OrtOpenVINOProviderOptions settings{};
  EXPECT_EQ(Echo(append, &settings), "openvino");
  settings = {
      .device_type = "GPU_FP16", .device_id = "GPU.1", .num_of_threads = 3, .cache_dir = "c"};
  EXPECT_EQ(Echo(append, &settings),
            "openvino cache_dir=c device_type=GPU.1 num_of_threads=3 precision=FP16");
  settings = {.context = kStream};
  EXPECT_NE(Echo(append, &settings).find("\"context\""), std::string::npos);
}

template <class Settings, class Update, class AsString, class Append>
void CheckObject(const std::string& name, OrtStatus* (*create)(Settings**), Update update,
                 AsString as_string, Append append, void (*release)(Settings*)) {
  SCOPED_TRACE(name);
  auto* const settings = detail::Get<Settings*>(create);
  EXPECT_EQ(Echo(append, settings), name);
  ThrowOnError(WithPairs(update, settings, {{"colour", "red"}, {"device_id", "1"}}));
  ThrowOnError(WithPairs(update, settings, {{"colour", "blue"}}));
  const char* const keys[] = {"colour", nullptr};
  ExpectInvalid(update(settings, keys, keys, 2), "NULL");
  EXPECT_EQ(TextOf(as_string, settings), "colour=blue;device_id=1");
  EXPECT_EQ(Echo(append, settings), name + " colour=blue device_id=1");
  release(settings);
  ExpectInvalid(append(SessionOptions().get(), nullptr), "settings");
}

TEST(ProviderCalls, Objects) {
  CheckObject("cann", ort.CreateCANNProviderOptions, ort.UpdateCANNProviderOptions,
              ort.GetCANNProviderOptionsAsString, ort.SessionOptionsAppendExecutionProvider_CANN,
              ort.ReleaseCANNProviderOptions);
  CheckObject("cuda", ort.CreateCUDAProviderOptions, ort.UpdateCUDAProviderOptions,
              ort.GetCUDAProviderOptionsAsString, ort.SessionOptionsAppendExecutionProvider_CUDA_V2,
              ort.ReleaseCUDAProviderOptions);
  CheckObject("onednn", ort.CreateDnnlProviderOptions, ort.UpdateDnnlProviderOptions,
              ort.GetDnnlProviderOptionsAsString, ort.SessionOptionsAppendExecutionProvider_Dnnl,
              ort.ReleaseDnnlProviderOptions);
  CheckObject("tensorrt", ort.CreateTensorRTProviderOptions, ort.UpdateTensorRTProviderOptions,
              ort.GetTensorRTProviderOptionsAsString,
              ort.SessionOptionsAppendExecutionProvider_TensorRT_V2,
              ort.ReleaseTensorRTProviderOptions);
}

TEST(ProviderCalls, AStreamByAddress) {
  constexpr const char* kKey = "user_compute_stream";
  auto* const cuda = detail::Get<OrtCUDAProviderOptionsV2*>(ort.CreateCUDAProviderOptions);
  EXPECT_EQ(detail::Get<void*>(ort.GetCUDAProviderOptionsByName, cuda, kKey), nullptr);
  ThrowOnError(ort.UpdateCUDAProviderOptionsWithValue(cuda, kKey, kStream));
  EXPECT_EQ(detail::Get<void*>(ort.GetCUDAProviderOptionsByName, cuda, kKey), kStream);
  EXPECT_EQ(Echo(ort.SessionOptionsAppendExecutionProvider_CUDA_V2, cuda),
            "cuda has_user_compute_stream=1 user_compute_stream=4096");
  ExpectInvalid(ort.UpdateCUDAProviderOptionsWithValue(cuda, "other", kStream), "\"other\"");
  ort.ReleaseCUDAProviderOptions(cuda);

  auto* const rt = detail::Get<OrtTensorRTProviderOptionsV2*>(ort.CreateTensorRTProviderOptions);
  ThrowOnError(ort.UpdateTensorRTProviderOptionsWithValue(rt, kKey, kStream));
  EXPECT_EQ(detail::Get<void*>(ort.GetTensorRTProviderOptionsByName, rt, kKey), kStream);
  ort.ReleaseTensorRTProviderOptions(rt);
}

TEST(ProviderCalls, RocmsObjectIsItsStruct) {
  const auto update = ort.UpdateROCMProviderOptions;
  auto* const rocm = detail::Get<OrtROCMProviderOptions*>(ort.CreateROCMProviderOptions);
  EXPECT_EQ(rocm->gpu_mem_limit, SIZE_MAX);
  ThrowOnError(WithPairs(update, rocm,
                         {{"device_id", "2"},
                          {"user_compute_stream", "4096"},
                          {"arena_extend_strategy", "kSameAsRequested"}}));
  ExpectInvalid(WithPairs(update, rocm, {{"device_id", "3"}, {"zest", "1"}}), "gpu_mem_limit");
  ExpectInvalid(WithPairs(update, rocm, {{"gpu_mem_limit", "-1"}}), "\"-1\"");
  ExpectInvalid(WithPairs(update, rocm, {{"arena_extend_strategy", "2"}}), "kNextPowerOfTwo");
  EXPECT_EQ(rocm->device_id, 2);
  EXPECT_EQ(rocm->user_compute_stream, kStream);
  EXPECT_EQ(rocm->has_user_compute_stream, 1);
  EXPECT_TRUE(TextOf(ort.GetROCMProviderOptionsAsString, rocm)
                  .starts_with("arena_extend_strategy=kSameAsRequested;device_id=2;"));
  ort.ReleaseROCMProviderOptions(rocm);
}

}  // namespace
}  // namespace tenon
