// ONNX Runtime's many ways to ask for a provider. Each becomes a plugin's name and its options.
#include <bit>

#include "host/provider_request.h"
#include "host/registry.h"
#include "provider_settings.h"

// The fields that every release has in common.
struct OrtMIGraphXProviderOptions {
  int device_id;
  int migraphx_fp16_enable;
};

namespace tenon::capi {
namespace {

// Leaves out what is zero or empty, so that a plugin need not know an option that nobody uses.
void Set(Settings& settings, const char* key, std::integral auto number) {
  if (number != 0) settings[key] = Format("{}", number);
}
void Set(Settings& settings, const char* key, const char* text) {
  if (text != nullptr && *text != '\0') settings[key] = text;
}

Settings DeviceAndStream(const auto& given) {
  Settings settings;
  Set(settings, "device_id", given.device_id);
  if (given.has_user_compute_stream != 0) SetStream(settings, given.user_compute_stream);
  return settings;
}

// Old releases name OpenVINO's device and precision in one, such as GPU_FP16.
void SplitPrecision(Settings& settings) {
  const auto type = settings.find("device_type");
  if (type == settings.end()) return;
  std::string& device = type->second;
  if (!device.ends_with("_FP32") && !device.ends_with("_FP16")) return;
  const size_t mark = device.rfind('_');
  settings.try_emplace("precision", device.substr(mark + 1));
  device.resize(mark);
}

// Programs try a provider, and go on without it if this fails. `refusal` is ONNX Runtime's code.
Status Append(OrtSessionOptions* options, const std::string& name, Settings settings,
              ErrorCode refusal = ErrorCode::kFailed) {
  TENON_REQUIRE(options);
  const std::string plugin = PluginNameOf(name);
  if (OverridingProviders() == nullptr) {
    const Status status = core::CheckProvider(plugin);
    if (!status.ok()) return Fail(refusal, "{}", status.message());
  }
  if (plugin == "openvino") SplitPrecision(settings);
  if (plugin == "onednn") settings.erase("use_arena");  // Tenon always plans memory.
  options->core.providers.push_back({name, {settings.begin(), settings.end()}});
  return {};
}

Status AppendWith(OrtSessionOptions* options, const char* name, int argument) {
  const std::string plugin = PluginNameOf(name);
  Settings settings;
  if (plugin != "cpu" && plugin != "onednn") Set(settings, "device_id", argument);
  return Append(options, name, std::move(settings));
}

Status AppendWith(OrtSessionOptions* options, const char* name, uint32_t flags) {
  Settings settings;
  Set(settings, "flags", flags);
  return Append(options, name, std::move(settings));
}

Status AppendWith(OrtSessionOptions* options, const char* name, const char* device_type) {
  Settings settings;
  Set(settings, "device_type", device_type);
  return Append(options, name, std::move(settings));
}

template <class Argument>
OrtStatus* AppendForSymbol(OrtSessionOptions* options, const char* name, Argument argument) {
  constexpr Status (*kAppend)(OrtSessionOptions*, const char*, Argument) = AppendWith;
  return kGuarded<kAppend>(options, name, argument);
}

}  // namespace

Status SessionOptionsAppendExecutionProvider(OrtSessionOptions* options, const char* name,
                                             const char* const* keys, const char* const* values,
                                             size_t count) {
  TENON_REQUIRE(options, name);
  Settings settings;
  TENON_CHECK(Update(settings, keys, values, count));
  return Append(options, name, std::move(settings), ErrorCode::kInvalidArgument);
}

Status SessionOptionsAppendExecutionProvider_OpenVINO_V2(OrtSessionOptions* options,
                                                         const char* const* keys,
                                                         const char* const* values, size_t count) {
  return SessionOptionsAppendExecutionProvider(options, "openvino", keys, values, count);
}

Status SessionOptionsAppendExecutionProvider_VitisAI(OrtSessionOptions* options,
                                                     const char* const* keys,
                                                     const char* const* values, size_t count) {
  return SessionOptionsAppendExecutionProvider(options, "vitisai", keys, values, count);
}

// ---- From an object of provider_settings.h ------------------------------------------------------

Status SessionOptionsAppendExecutionProvider_CANN(OrtSessionOptions* options,
                                                  const OrtCANNProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  return Append(options, "cann", *settings);
}

Status SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions* options,
                                                     const OrtCUDAProviderOptionsV2* settings) {
  TENON_REQUIRE(options, settings);
  return Append(options, "cuda", *settings);
}

Status SessionOptionsAppendExecutionProvider_Dnnl(OrtSessionOptions* options,
                                                  const OrtDnnlProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  return Append(options, "onednn", *settings);
}

Status SessionOptionsAppendExecutionProvider_TensorRT_V2(
    OrtSessionOptions* options, const OrtTensorRTProviderOptionsV2* settings) {
  TENON_REQUIRE(options, settings);
  return Append(options, "tensorrt", *settings);
}

// ---- From a struct ------------------------------------------------------------------------------

Status SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                  const OrtCUDAProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  Settings texts = DeviceAndStream(*settings);
  Set(texts, "gpu_mem_limit", settings->gpu_mem_limit);
  SetMemoryLimit(texts, settings->default_memory_arena_cfg);
  return Append(options, "cuda", std::move(texts));
}

Status SessionOptionsAppendExecutionProvider_ROCM(OrtSessionOptions* options,
                                                  const OrtROCMProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  Settings texts = DeviceAndStream(*settings);
  Set(texts, "gpu_mem_limit", settings->gpu_mem_limit);
  SetMemoryLimit(texts, settings->default_memory_arena_cfg);
  Set(texts, "enable_hip_graph", int{settings->enable_hip_graph != 0});
  return Append(options, "rocm", std::move(texts));
}

Status SessionOptionsAppendExecutionProvider_TensorRT(OrtSessionOptions* options,
                                                      const OrtTensorRTProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  Settings texts = DeviceAndStream(*settings);
  Set(texts, "trt_max_workspace_size", settings->trt_max_workspace_size);
  for (const auto& [key, flag] :
       {std::pair{"trt_fp16_enable", settings->trt_fp16_enable},
        {"trt_int8_enable", settings->trt_int8_enable},
        {"trt_dla_enable", settings->trt_dla_enable},
        {"trt_dump_subgraphs", settings->trt_dump_subgraphs},
        {"trt_engine_cache_enable", settings->trt_engine_cache_enable},
        {"trt_engine_decryption_enable", settings->trt_engine_decryption_enable}}) {
    Set(texts, key, int{flag != 0});
  }
  if (settings->trt_engine_cache_enable != 0) {
    Set(texts, "trt_engine_cache_path", settings->trt_engine_cache_path);
  }
  return Append(options, "tensorrt", std::move(texts));
}

Status SessionOptionsAppendExecutionProvider_OpenVINO(OrtSessionOptions* options,
                                                      const OrtOpenVINOProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  Settings texts;
  Set(texts, "device_type", settings->device_type);
  SplitPrecision(texts);
  Set(texts, "device_type", settings->device_id);
  Set(texts, "num_of_threads", settings->num_of_threads);
  Set(texts, "cache_dir", settings->cache_dir);
  Set(texts, "context", std::bit_cast<uintptr_t>(settings->context));
  Set(texts, "enable_opencl_throttling", int{settings->enable_opencl_throttling != 0});
  return Append(options, "openvino", std::move(texts));
}

Status SessionOptionsAppendExecutionProvider_MIGraphX(OrtSessionOptions* options,
                                                      const OrtMIGraphXProviderOptions* settings) {
  TENON_REQUIRE(options, settings);
  Settings texts;
  Set(texts, "device_id", settings->device_id);
  Set(texts, "migraphx_fp16_enable", int{settings->migraphx_fp16_enable != 0});
  return Append(options, "migraphx", std::move(texts));
}

}  // namespace tenon::capi

#define TENON_APPEND(name, Argument)                                                     \
  OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions* options, \
                                                             Argument argument) {        \
    return tenon::capi::AppendForSymbol(options, #name, argument);                       \
  }
#include <tenon/ort_provider_symbols.inc>
