// What the files of the C API share: its functions, and the objects behind its handles.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/tenon.h>

#include <atomic>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/job_queue.h"
#include "base/log.h"
#include "graph/model_info.h"
#include "memory/pool.h"
#include "memory/value.h"
#include "session/profiler.h"
#include "session/session.h"

namespace tenon::capi {

using Settings = std::map<std::string, std::string>;
using NamedTensors = std::vector<std::pair<std::string, core::Value>>;
struct CustomDomain;
struct OpaqueValue;
struct SparseTensor;

// A program's own way to start threads, if `create` is set.
struct CustomThreads {
  OrtCustomCreateThreadFn create = nullptr;
  void* state = nullptr;
  OrtCustomJoinThreadFn join = nullptr;
};

}  // namespace tenon::capi

struct OrtThreadingOptions {
  tenon::core::ThreadOptions within_steps;
  tenon::core::ThreadOptions between_steps;
  tenon::capi::CustomThreads custom;
  bool denormals_as_zero = false;
};

struct OrtSessionOptions {
  tenon::core::SessionOptions core;  // With the providers that the program listed, and no others.
  tenon::core::ModelSource source;   // With the initialisers and files alone.
  tenon::capi::Settings config;
  std::optional<std::string> profile_prefix;
  tenon::core::LogSettings log;
  OrtThreadingOptions threading;  // Without what the config entries add.
  bool uses_global_threads = false;
  bool is_parallel = false;
  std::vector<std::shared_ptr<const tenon::capi::CustomDomain>> domains;
};

struct OrtRunOptions {
  std::string tag;
  std::optional<TenonSeverity> log_threshold;
  int log_verbosity = 0;
  // Shared with the copy that RunAsync keeps.
  std::shared_ptr<std::atomic<bool>> terminate = std::make_shared<std::atomic<bool>>(false);
  tenon::capi::Settings config;
  tenon::capi::NamedTensors adapter_inputs;
  int (*interrupt_check)(void*) = nullptr;
  void* interrupt_state = nullptr;
};

struct OrtSession : std::enable_shared_from_this<OrtSession> {
  std::shared_ptr<OrtSession> self;  // The program's share, until it releases the session.
  std::unique_ptr<const tenon::core::Session> core;
  tenon::core::LogSettings log;
  bool has_sparse_outputs = false;
  std::vector<tenon::core::Profiler> profilers;
  // These three concern the profile that EnableProfiling asked for.
  std::shared_ptr<tenon::core::TraceFile> profile_file;
  uint64_t profile_start_ns = 0;
  std::atomic<bool> profile_ended = false;
  std::optional<tenon::core::JobQueue> async_runs;  // Unless it is to have no thread of its own.
};

// At most one of the three holds anything.
struct OrtValue {
  tenon::core::Value core;
  std::shared_ptr<tenon::capi::SparseTensor> sparse;
  std::shared_ptr<const tenon::capi::OpaqueValue> opaque;
  const OrtMemoryInfo* memory = nullptr;  // As the program described it, if it made the tensor.
};

// The handles for a tensor's, a sequence's, a map's and an optional's type point to this too.
struct OrtTypeInfo {
  tenon::core::DeclaredType core;
  bool is_opaque = false;
};

struct OrtArenaCfg : tenon::core::PoolOptions {};

struct OrtPrepackedWeightsContainer {
  std::shared_ptr<tenon::core::WeightStore> store = std::make_shared<tenon::core::WeightStore>();
};

struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(const tenon::capi::Settings& given = {});
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;

  std::map<std::string, std::string, std::less<>> entries;
  // Into `entries`, in its order.
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

namespace tenon::capi {

// The built slots. One that reports errors returns a Status and may throw; kGuarded makes a C
// function of it. Any other goes into the table as it is.
#define TENON_CALL(name, ...) Status name(__VA_ARGS__);
#define TENON_PLAIN(result, name, ...) result name(__VA_ARGS__) noexcept;
#define TENON_UNBUILT(name)
#define TENON_INERT(name)
#include <tenon/ort_api_slots.inc>

// ---- status.cc ----------------------------------------------------------------------------------

OrtStatus* ToOrt(const Status& status) noexcept;
// Takes a status that a program's function returned.
Status FromOrt(OrtStatus* status);

template <auto kFunction, class... Args>
OrtStatus* CallGuarded(Args... args) noexcept {
  try {
    return ToOrt(kFunction(args...));
  } catch (...) {
    return ToOrt(StatusFromException());
  }
}

template <auto kFunction, class... Args>
consteval auto Guard(Status (*)(Args...)) {
  return &CallGuarded<kFunction, Args...>;
}

template <auto kFunction>
inline constexpr auto kGuarded = Guard<kFunction>(kFunction);

// The status of every slot past the known ones. It needs no memory, so it does not leak where the
// caller expects no result.
OrtStatus* UnknownSlot() noexcept;

// `names` lists the arguments, separated by ", ".
Status RequireArguments(std::string_view function, std::string_view names,
                        std::initializer_list<const void*> arguments);

// Returns a failure that names the first of these pointers that is null.
#define TENON_REQUIRE(...) \
  TENON_CHECK(::tenon::capi::RequireArguments(__func__, #__VA_ARGS__, {__VA_ARGS__}))

// The same for an array, which may be null when it is empty.
#define TENON_REQUIRE_ARRAY(array, count)  \
  do {                                     \
    if ((count) > 0) TENON_REQUIRE(array); \
  } while (false)

Status CheckIndex(std::string_view what, size_t index, size_t count);
// Sets `size` to what the text needs with its NUL, and fills `buffer` unless that is null.
Status FillTextBuffer(std::string_view text, char* buffer, size_t& size);

// ---- environment.cc -----------------------------------------------------------------------------

// Such as "CPUExecutionProvider" for "cpu". A provider that ONNX Runtime lacks keeps its name.
std::string OrtProviderName(const std::string& name);
// The other way, from any spelling. What ONNX Runtime calls Dnnl is the plugin "onednn".
std::string PluginNameOf(std::string_view name);

// ---- logging.cc ---------------------------------------------------------------------------------

Status CheckLogLevel(int level);
// `default_id` is for the messages of no session, or of one without an id.
Result<core::LogSink> MakeSink(OrtLoggingFunction logger, void* state, const char* default_id);
// Tells, at the info level, how many nodes each of a new session's providers took.
void LogSession(const core::Session& session, std::string_view model);

// ---- profiling.cc -------------------------------------------------------------------------------

// Gives a session, whose creation began at `start`, the profilers that are asked for.
void StartProfiling(OrtSession& session, const OrtSessionOptions& options, std::string_view model,
                    core::Profiler::Time start);
// Every run goes through this.
Status RunAndProfile(const OrtSession& session, core::RunArguments& arguments,
                     core::RunOptions options, std::string_view tag);

// ---- memory_info.cc -----------------------------------------------------------------------------

const core::Location& LocationOf(const OrtMemoryInfo& memory);
// Valid for the life of the process.
const OrtMemoryInfo& MemoryInfoOf(const core::Location& location);

// ---- allocator.cc -------------------------------------------------------------------------------

// For tensors. `allocator` must outlive the result.
Result<std::shared_ptr<core::Allocator>> ToCore(OrtAllocator& allocator);

// For the caller to pass to ReleaseAllocator.
OrtAllocator* NewAllocator(std::shared_ptr<core::Allocator> allocator);

OrtAllocator& DefaultAllocator();
// Fails if the allocator is a device's.
Result<void*> AllocateOnHost(OrtAllocator& allocator, size_t size);
// Copies that the caller frees with `allocator`. No texts give a null array.
Status CopyText(std::string_view text, OrtAllocator& allocator, char*& out);
Status CopyTexts(std::span<const std::string_view> texts, OrtAllocator& allocator, char**& out);
void FreeTexts(char** texts, size_t count, OrtAllocator& allocator);

// ---- type_info.cc -------------------------------------------------------------------------------

ONNXType ToOrt(ValueKind kind);
// The type and shape of a tensor.
OrtTensorTypeAndShapeInfo* NewTensorInfo(const core::Value& tensor);
inline ONNXTensorElementDataType ToOrt(ElementType type) {
  return TenonElementTypeFromOnnx(static_cast<int32_t>(type));
}
inline ElementType ToCore(ONNXTensorElementDataType type) {
  return static_cast<ElementType>(TenonElementTypeToOnnx(type));
}

// ---- value.cc -----------------------------------------------------------------------------------

// Such as "tensor" or "sparse tensor".
std::string KindOf(const OrtValue& value);
Status RequireTensor(const OrtValue& value);
// Over the caller's memory, which must be aligned to the elements.
Result<core::Value> BorrowTensor(ElementType type, Dims shape, const void* data, size_t size,
                                 const core::Location& location);
// One that shares nothing, in the allocator's memory.
Result<core::Value> CopyTensor(const core::Value& tensor,
                               const std::shared_ptr<core::Allocator>& allocator);

// ---- config.cc ----------------------------------------------------------------------------------

// TENON_PROVIDERS, which replaces a program's own choice. Null unless it is set.
const char* OverridingProviders();
// What a session is made with: adds the config entries, TENON_PROVIDERS, the fallback, the threads
// and what the environment shares.
Result<core::SessionOptions> ResolveOptions(const OrtEnv& env, const OrtSessionOptions& options);
std::string ExternalDataFolder(const OrtSessionOptions& options);
Status ApplyRunConfig(const Settings& config, core::RunOptions& options);

// ---- threading.cc -------------------------------------------------------------------------------

// From ONNX Runtime's notation, such as "1,2;3-6", which counts processors from 1.
Result<std::vector<std::vector<int>>> ParseAffinities(std::string_view text);
// Sets the pools and the treatment of denormals, and nothing else.
Status MakeThreads(const OrtThreadingOptions& threading, bool is_parallel, core::Execution& out);

// ---- plugins.cc ---------------------------------------------------------------------------------

Status RegisterPluginFile(const char* path);
Status AddPluginFolder(const char* folder);
Status GetPluginFolders(TenonTextList** out);
Status GetPluginFiles(TenonPluginFileList** out);
Status GetPlugin(const char* path, TenonPluginReport** out);
Status GetPlugins(TenonPluginList** out);

// ---- session.cc ---------------------------------------------------------------------------------

core::ModelSource SourceInMemory(const void* bytes, size_t size, std::string external_data_folder);

// ---- run_options.cc -----------------------------------------------------------------------------

Status RunOptionsSetInterruptCheck(OrtRunOptions* options, int (*check)(void*), void* state);

// ---- devices.cc ---------------------------------------------------------------------------------

Status CreateMemoryAllocator(const OrtMemoryInfo* memory, OrtAllocator** out);

// ---- custom_ops/attributes.cc -------------------------------------------------------------------

Status KernelInfoGetAttributeAt(const OrtKernelInfo* info, size_t index, const OrtOpAttr** out);

// ---- run.cc -------------------------------------------------------------------------------------

Status Execute(const OrtSession& session, const OrtRunOptions* options,
               core::RunArguments& arguments, std::span<int64_t> step_nanoseconds = {});

Status RunTimed(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
                const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
                size_t output_count, OrtValue** outputs, int64_t* step_nanoseconds,
                size_t step_count);

}  // namespace tenon::capi
