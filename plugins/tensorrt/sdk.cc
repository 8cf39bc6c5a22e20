// toolkit.h on TensorRT 10 or 11, and the plugin's entry point. Its libraries are opened at run
// time: three functions make the objects, and all else is a virtual call.
#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <tenon/plugin/entry.h>

#include <algorithm>
#include <mutex>

#include "gpu/shared_library.h"
#include "tensorrt/provider.h"

static_assert(NV_TENSORRT_MAJOR == 10 || NV_TENSORRT_MAJOR == 11);

// Version 10.12 deprecates the lower precisions, and version 11 the flag that it makes the default.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tenon::tensorrt {
namespace {

// A call that fails returns only false or null, and gives the cause to the logger.
class Logger final : public nvinfer1::ILogger {
 public:
  static Status Failure(std::string_view call) {
    const std::string cause = std::exchange(last_error_, {});
    return Fail(ErrorCode::kFailed, "TensorRT's {} failed{}{}", call, cause.empty() ? "" : ": ",
                cause);
  }

 private:
  void log(Severity severity, const char* message) noexcept override {
    const bool is_error = severity <= Severity::kERROR;
    const TenonSeverity own =
        severity == Severity::kWARNING ? TENON_LOG_WARNING : TENON_LOG_VERBOSE;
    plugin::detail::host->log(is_error ? TENON_LOG_INFO : own, "tensorrt", message);
    try {
      if (is_error) last_error_ = message;
    } catch (const std::bad_alloc&) {
      last_error_.clear();
    }
  }

  static inline thread_local std::string last_error_;
};

template <class T>
Result<std::unique_ptr<T>> Own(T* made, std::string_view call) {
  if (made == nullptr) return Logger::Failure(call);
  return std::unique_ptr<T>(made);
}

Status Expect(bool succeeded, std::string_view call) {
  return succeeded ? Status() : Logger::Failure(call);
}

// The provider refuses higher ranks than this holds.
nvinfer1::Dims DimsOf(const Shape& shape) {
  nvinfer1::Dims dims{static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

class SdkContext final : public Context {
 public:
  SdkContext(std::unique_ptr<nvinfer1::IExecutionContext> context, const Names& names)
      : context_(std::move(context)), names_(names) {}

  Result<Shapes> SetShapes(const Shapes& inputs) override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      TENON_CHECK(Expect(context_->setInputShape(names_.inputs[i].c_str(), DimsOf(inputs[i])),
                         "setInputShape"));
    }
    Shapes outputs;
    for (const std::string& name : names_.outputs) {
      const nvinfer1::Dims dims = context_->getTensorShape(name.c_str());
      TENON_CHECK(Expect(dims.nbDims >= 0, "getTensorShape"));
      outputs.emplace_back(dims.d, dims.d + dims.nbDims);
    }
    return outputs;
  }

  Status Enqueue(gpu::Stream stream, std::span<void* const> addresses) override {
    auto address = addresses.begin();
    for (const auto* names : {&names_.inputs, &names_.outputs}) {
      for (const std::string& name : *names) {
        TENON_CHECK(
            Expect(context_->setTensorAddress(name.c_str(), *address++), "setTensorAddress"));
      }
    }
    return Expect(context_->enqueueV3(static_cast<cudaStream_t>(stream)), "enqueueV3");
  }

 private:
  std::unique_ptr<nvinfer1::IExecutionContext> context_;
  const Names& names_;
};

struct SdkEngine final : Engine {
  Result<std::unique_ptr<Context>> NewContext(bool runs) override {
    using Strategy = nvinfer1::ExecutionContextAllocationStrategy;
    const std::lock_guard lock(mutex);
    TENON_TRY(auto context, Own(engine->createExecutionContext(runs ? Strategy::kSTATIC
                                                                    : Strategy::kUSER_MANAGED),
                                "createExecutionContext"));
    return std::make_unique<SdkContext>(std::move(context), names);
  }

  Names names;
  std::unique_ptr<nvinfer1::IRuntime> runtime;
  std::unique_ptr<nvinfer1::ICudaEngine> engine;
  std::mutex mutex;
};

class Sdk final : public Toolkit {
 public:
  static Result<std::unique_ptr<Sdk>> Open() {
    auto sdk = std::make_unique<Sdk>();
    const auto open = [](const char* name) {
      return gpu::SharedLibrary::Open(Format("{}.so.{}", name, NV_TENSORRT_MAJOR))
          .In("TensorRT is missing");
    };
    TENON_TRY(const auto library, open("libnvinfer"));
    TENON_TRY(const auto parser, open("libnvonnxparser"));
    TENON_CHECK(sdk->Find(library, parser).In("TensorRT does not match"));
    return sdk;
  }

  std::string Version() const override {
    return Format("{}.{}.{}", version_ / 10000, version_ / 100 % 100, version_ % 100);
  }

  Status Check(const BuildSettings& settings) const override {
    if (NV_TENSORRT_MAJOR == 10 || !(settings.fp16 || settings.bf16)) return {};
    return InvalidArgument(
        "option \"{}\": TensorRT 11 computes in the model's own types, so convert the model",
        settings.fp16 ? "fp16" : "bf16");
  }

  Status Ask(std::string_view model, const BuildSettings& settings) override {
    TENON_TRY(const Parsed parsed, Parse(model, settings));
    for (int32_t i = 0; i < parsed.network->getNbInputs(); ++i) {
      const nvinfer1::ITensor& input = *parsed.network->getInput(i);
      if (!input.isShapeTensor()) continue;
      return NotImplemented("TensorRT needs the numbers in \"{}\" to build an engine",
                            input.getName());
    }
    return {};
  }

  Result<std::string> Build(std::string_view model, const Names& names, const Profile& profile,
                            const BuildSettings& settings) override {
    TENON_TRY(const Parsed parsed, Parse(model, settings));
    TENON_TRY(const auto config, Own(parsed.builder->createBuilderConfig(), "createBuilderConfig"));
    Configure(*config, settings);
    TENON_CHECK(AddProfile(parsed, *config, names, profile));
    TENON_TRY(const auto built,
              Own(parsed.builder->buildSerializedNetwork(*parsed.network, *config), "builder"));
    return std::string(static_cast<const char*>(built->data()), built->size());
  }

  Result<std::unique_ptr<Engine>> Load(std::string_view built, const Names& names) override {
    auto loaded = std::make_unique<SdkEngine>();
    loaded->names = names;
    TENON_TRY(loaded->runtime,
              Own(static_cast<nvinfer1::IRuntime*>(create_runtime_(logger(), NV_TENSORRT_VERSION)),
                  "createInferRuntime"));
    TENON_TRY(loaded->engine,
              Own(loaded->runtime->deserializeCudaEngine(built.data(), built.size()),
                  "deserializeCudaEngine"));
    return loaded;
  }

 private:
  // Each must end before the one above it.
  struct Parsed {
    std::unique_ptr<nvinfer1::IBuilder> builder;
    std::unique_ptr<nvinfer1::INetworkDefinition> network;
    std::unique_ptr<nvonnxparser::IParser> parser;
  };

  nvinfer1::ILogger* logger() { return &logger_; }

  Status Find(const gpu::SharedLibrary& library, const gpu::SharedLibrary& parser) {
    int32_t (*version)() = nullptr;
    TENON_CHECK(library.Find("getInferLibVersion", version));
    version_ = version();
    // An older library lacks virtual functions that these headers may call.
    if (version_ / 100 < NV_TENSORRT_VERSION / 100) {
      return Fail(ErrorCode::kUnavailable, "expected version {}.{} or a later one of {}, found {}",
                  NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_MAJOR, Version());
    }
    TENON_CHECK(library.Find("createInferBuilder_INTERNAL", create_builder_));
    TENON_CHECK(library.Find("createInferRuntime_INTERNAL", create_runtime_));
    return parser.Find("createNvOnnxParser_INTERNAL", create_parser_);
  }

  Result<Parsed> Parse(std::string_view model, const BuildSettings& settings) {
    constexpr auto kTyped =
        static_cast<uint32_t>(nvinfer1::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
    Parsed parsed;
    TENON_TRY(parsed.builder,
              Own(static_cast<nvinfer1::IBuilder*>(create_builder_(logger(), NV_TENSORRT_VERSION)),
                  "createInferBuilder"));
    TENON_TRY(
        parsed.network,
        Own(parsed.builder->createNetworkV2(settings.fp16 || settings.bf16 ? 0 : 1U << kTyped),
            "createNetworkV2"));
    void* const parser = create_parser_(parsed.network.get(), logger(), NV_ONNX_PARSER_VERSION);
    TENON_TRY(parsed.parser, Own(static_cast<nvonnxparser::IParser*>(parser), "createParser"));
    if (parsed.parser->parse(model.data(), model.size())) return parsed;
    if (parsed.parser->getNbErrors() == 0) return Logger::Failure("parser");
    return NotImplemented("TensorRT's parser: {}", parsed.parser->getError(0)->desc());
  }

  static void Configure(nvinfer1::IBuilderConfig& config, const BuildSettings& settings) {
    if (!settings.tf32) config.clearFlag(nvinfer1::BuilderFlag::kTF32);
#if NV_TENSORRT_MAJOR == 10
    if (settings.fp16) config.setFlag(nvinfer1::BuilderFlag::kFP16);
    if (settings.bf16) config.setFlag(nvinfer1::BuilderFlag::kBF16);
#endif
    if (settings.workspace > 0)
      config.setMemoryPoolLimit(nvinfer1::MemoryPoolType::kWORKSPACE, settings.workspace);
    config.setBuilderOptimizationLevel(settings.level);
  }

  static Status AddProfile(const Parsed& parsed, nvinfer1::IBuilderConfig& config,
                           const Names& names, const Profile& profile) {
    using enum nvinfer1::OptProfileSelector;
    nvinfer1::IOptimizationProfile* const ranges =
        parsed.builder->createOptimizationProfile();  // The builder's.
    TENON_CHECK(Expect(ranges != nullptr, "createOptimizationProfile"));
    for (size_t i = 0; i < names.inputs.size(); ++i) {
      const char* const name = names.inputs[i].c_str();
      TENON_CHECK(Expect(ranges->setDimensions(name, kMIN, DimsOf(profile.min[i])) &&
                             ranges->setDimensions(name, kOPT, DimsOf(profile.opt[i])) &&
                             ranges->setDimensions(name, kMAX, DimsOf(profile.max[i])),
                         "setDimensions"));
    }
    return Expect(config.addOptimizationProfile(ranges) >= 0, "addOptimizationProfile");
  }

  Logger logger_;
  int32_t version_ = 0;
  decltype(&createInferBuilder_INTERNAL) create_builder_ = nullptr;
  decltype(&createInferRuntime_INTERNAL) create_runtime_ = nullptr;
  decltype(&createNvOnnxParser_INTERNAL) create_parser_ = nullptr;
};

}  // namespace

Result<Toolkit*> OpenToolkit() {
  static const auto* const sdk = new Result<std::unique_ptr<Sdk>>(Sdk::Open());
  if (sdk->ok()) return (**sdk).get();
  return Status(sdk->status().code(), sdk->status().message());
}

}  // namespace tenon::tensorrt

TENON_PLUGIN(plugin, "tensorrt", TENON_VERSION) {
  plugin.SetProvider(tenon::tensorrt::DefineProvider());
}
