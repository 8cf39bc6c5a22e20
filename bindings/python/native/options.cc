// The options of a session and of a run, each filled once from its Python counterpart.
#include "native.h"

namespace tenon::python {
namespace {

[[noreturn]] void Refuse(const char* name, const char* expected, nb::handle found) {
  throw Error(ORT_INVALID_ARGUMENT,
              std::string(name) + ": expected " + expected + ", found " + nb::repr(found).c_str());
}

int Number(nb::handle options, const char* name) {
  const nb::object value = options.attr(name);
  int number = 0;
  if (!nb::try_cast(value, number)) Refuse(name, "an integer", value);
  return number;
}

// Text is refused, since "False" would be true.
bool Flag(nb::handle options, const char* name) {
  const nb::object value = options.attr(name);
  if (nb::isinstance<nb::str>(value)) Refuse(name, "a bool", value);
  return static_cast<bool>(nb::bool_(value));
}

CText Path(nb::handle options, const char* name) {
  return CText(Invoke(nb::module_::import_("os").attr("fsencode"), {options.attr(name)}));
}

void ReadAttributes(SessionOptions& options, nb::handle given) {
  const OrtApi& ort = OrtTable();
  OrtSessionOptions* const handle = options.get();
  options.SetOptimizationLevel(
      static_cast<GraphOptimizationLevel>(Number(given, "graph_optimization_level")));
  options.SetThreadCount(Number(given, "intra_op_num_threads"));
  options.SetExecutionMode(static_cast<ExecutionMode>(Number(given, "execution_mode")),
                           Number(given, "inter_op_num_threads"));
  options.SaveOptimizedModelTo(Path(given, "optimized_model_filepath").get());
  if (!Flag(given, "enable_cpu_mem_arena")) ThrowOnError(ort.DisableCpuMemArena(handle));
  if (!Flag(given, "enable_mem_pattern")) ThrowOnError(ort.DisableMemPattern(handle));
  if (!Flag(given, "use_per_session_threads")) ThrowOnError(ort.DisablePerSessionThreads(handle));
  if (Flag(given, "enable_profiling")) {
    ThrowOnError(ort.EnableProfiling(handle, Path(given, "profile_file_prefix").get()));
  }
  ThrowOnError(ort.SetDeterministicCompute(handle, Flag(given, "use_deterministic_compute")));
  ThrowOnError(ort.SetSessionLogId(handle, CText(given.attr("logid")).get()));
  ThrowOnError(ort.SetSessionLogSeverityLevel(handle, Number(given, "log_severity_level")));
}

void AddConfigEntry(SessionOptions& options, nb::handle key, nb::handle value) {
  options.AddConfigEntry(CText(key).get(), CText(value).get());
}

void AppendProvider(SessionOptions& options, nb::handle name, const nb::dict& settings) {
  const CText provider(name);
  const Pairs pairs(settings);
  try {
    Call::Make([&] {
      return OrtTable().SessionOptionsAppendExecutionProvider(
          options.get(), provider.get(), pairs.keys.data(), pairs.values.data(), pairs.keys.size());
    });
  } catch (const Error& error) {
    throw Error(ORT_EP_FAIL, error.what());  // The class of every other failure of a provider.
  }
}

void FixDimension(SessionOptions& options, nb::handle name, int64_t size, bool is_denotation) {
  const auto fix = is_denotation ? OrtTable().AddFreeDimensionOverride
                                 : OrtTable().AddFreeDimensionOverrideByName;
  ThrowOnError(fix(options.get(), CText(name).get(), size));
}

void AddInitializer(SessionOptions& options, nb::handle name, const Held& held, bool is_external) {
  const CText text(name);
  const char* const key = text.get();
  const OrtValue* const value = held.value.get();
  ThrowOnError(is_external ? OrtTable().AddExternalInitializers(options.get(), &key, &value, 1)
                           : OrtTable().AddInitializer(options.get(), key, value));
}

void AddFile(SessionOptions& options, nb::handle name, const Held& content) {
  const CText text(name);
  const char* const key = text.get();
  const size_t size = content.value.byte_size();
  auto* const data = static_cast<char*>(const_cast<void*>(content.value.data()));
  ThrowOnError(
      OrtTable().AddExternalInitializersFromFilesInMemory(options.get(), &key, &data, &size, 1));
}

void RegisterLibrary(SessionOptions& options, nb::handle path) {
  ThrowOnError(OrtTable().RegisterCustomOpsLibrary_V2(options.get(), CText(path).get()));
}

struct Adapter {
  explicit Adapter(nb::handle path)
      : handle(
            detail::Get<OrtLoraAdapter*>(OrtTable().CreateLoraAdapter, CText(path).get(), nullptr),
            OrtTable().ReleaseLoraAdapter) {}

  std::unique_ptr<OrtLoraAdapter, void (*)(OrtLoraAdapter*)> handle;
};

RunOptions Interruptible() {
  RunOptions options;
  ThrowOnError(
      TenonTable().RunOptionsSetInterruptCheck(options.get(), Call::CheckSignals, nullptr));
  return options;
}

RunOptions MakeRunOptions(nb::handle tag, int log_level, const nb::dict& config,
                          const nb::list& adapters) {
  const OrtApi& ort = OrtTable();
  RunOptions options = Interruptible();
  ThrowOnError(ort.RunOptionsSetRunTag(options.get(), CText(tag).get()));
  ThrowOnError(ort.RunOptionsSetRunLogSeverityLevel(options.get(), log_level));
  for (const auto [key, value] : config) {
    ThrowOnError(ort.AddRunConfigEntry(options.get(), CText(key).get(), CText(value).get()));
  }
  for (const nb::handle adapter : adapters) {
    ThrowOnError(ort.RunOptionsAddActiveLoraAdapter(options.get(),
                                                    nb::cast<Adapter&>(adapter).handle.get()));
  }
  return options;
}

}  // namespace

const RunOptions& DefaultRunOptions() {
  static const auto* const kOptions = new RunOptions(Interruptible());  // Outlives every thread.
  return *kOptions;
}

void DefineOptions(nb::module_& module) {
  nb::class_<SessionOptions>(module, "Options")
      .def(nb::init<>())
      .def("read_attributes", ReadAttributes)
      .def("add_config_entry", AddConfigEntry)
      .def("append_provider", AppendProvider)
      .def("fix_dimension", FixDimension)
      .def("add_initializer", AddInitializer)
      .def("add_file", AddFile)
      .def("register_library", RegisterLibrary);
  nb::class_<Adapter>(module, "Adapter").def(nb::init<nb::handle>());
  nb::class_<RunOptions>(module, "RunOptions", nb::is_weak_referenceable())
      .def("set_terminate", &RunOptions::SetTerminate);
  module.def("make_run_options", MakeRunOptions);
}

}  // namespace tenon::python
