// The module, its texts, and what concerns the whole process: the environment and the plugins.
#include <cstring>

#include "native.h"

namespace tenon::python {
namespace {

using detail::Get;

nb::object Decode(std::string_view text, const char* errors) {
  PyObject* const object = PyUnicode_DecodeUTF8(text.data(), text.size(), errors);
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

nb::object Path(const std::string& path) { return nb::bytes(path.data(), path.size()); }

nb::tuple Describe(const PluginReport& plugin) {
  const auto option = [](const OptionReport& one) {
    return nb::make_tuple(Text(one.name), Text(one.alias), Text(one.type), Text(one.default_value),
                          Text(one.help));
  };
  return nb::make_tuple(Text(plugin.name), Text(plugin.kind), Text(plugin.version),
                        Path(plugin.path), plugin.available, Text(plugin.reason),
                        ToList(plugin.devices, Text), ToList(plugin.options, option));
}

nb::list Plugins() {
  const std::vector<PluginReport> plugins = [] {
    const Unlocked unlocked;
    return ReportPlugins();
  }();
  return ToList(plugins, Describe);
}

nb::list AvailableProviders() {
  char** names = nullptr;
  int count = 0;
  Call::Make([&] { return OrtTable().GetAvailableProviders(&names, &count); });
  const std::vector<std::string> copies(names, names + count);
  ThrowOnError(OrtTable().ReleaseAvailableProviders(names, count));
  return ToList(copies, Text);
}

nb::dict ToDict(const OrtKeyValuePairs* pairs) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  OrtTable().GetKeyValuePairs(pairs, &keys, &values, &count);
  nb::dict dict;
  for (size_t i = 0; i < count; ++i) dict[Text(keys[i])] = Text(values[i]);
  return dict;
}

nb::list Devices() {
  const OrtApi& ort = OrtTable();
  const OrtEpDevice* const* devices = nullptr;
  const auto count = Get<size_t>(ort.GetEpDevices, Environment().get(), &devices);
  return ToList(std::span(devices, count), [&](const OrtEpDevice* device) {
    const OrtHardwareDevice* const hardware = ort.EpDevice_Device(device);
    return nb::make_tuple(
        Text(ort.EpDevice_EpName(device)), Text(ort.EpDevice_EpVendor(device)),
        ToDict(ort.EpDevice_EpMetadata(device)), ToDict(ort.EpDevice_EpOptions(device)),
        nb::make_tuple(
            static_cast<int>(ort.HardwareDevice_Type(hardware)),
            ort.HardwareDevice_VendorId(hardware), Text(ort.HardwareDevice_Vendor(hardware)),
            ort.HardwareDevice_DeviceId(hardware), ToDict(ort.HardwareDevice_Metadata(hardware))));
  });
}

void RegisterProviderLibrary(nb::handle name, nb::handle path) {
  ThrowOnError(OrtTable().RegisterExecutionProviderLibrary(Environment().get(), CText(name).get(),
                                                           CText(path).get()));
}

void UnregisterProviderLibrary(nb::handle name) {
  ThrowOnError(
      OrtTable().UnregisterExecutionProviderLibrary(Environment().get(), CText(name).get()));
}

void MakeGlobalThreads(int within_steps, int between_steps) {
  const OrtApi& ort = OrtTable();
  const std::unique_ptr<OrtThreadingOptions, void (*)(OrtThreadingOptions*)> threading(
      Get<OrtThreadingOptions*>(ort.CreateThreadingOptions), ort.ReleaseThreadingOptions);
  ThrowOnError(ort.SetGlobalIntraOpNumThreads(threading.get(), within_steps));
  ThrowOnError(ort.SetGlobalInterOpNumThreads(threading.get(), between_steps));
  Environment();  // The threads belong to it, and stay when this second reference goes.
  detail::Make<OrtEnv>(ort.CreateEnvWithGlobalThreadPools, ORT_LOGGING_LEVEL_WARNING, "tenon",
                       threading.get());
}

void RegisterAllocator(nb::handle provider, const nb::dict& options, nb::handle memory, int index,
                       bool is_arena, const std::vector<std::pair<std::string, int64_t>>& arena) {
  const OrtApi& ort = OrtTable();
  std::vector<const char*> keys;
  std::vector<size_t> values;
  for (const auto& [key, value] : arena) {
    keys.push_back(key.c_str());
    values.push_back(value);
  }
  const std::unique_ptr<OrtArenaCfg, void (*)(OrtArenaCfg*)> settings(
      Get<OrtArenaCfg*>(ort.CreateArenaCfgV2, keys.data(), values.data(), keys.size()),
      ort.ReleaseArenaCfg);
  const auto info = detail::Make<OrtMemoryInfo>(ort.CreateMemoryInfo, CText(memory).get(),
                                                is_arena ? OrtArenaAllocator : OrtDeviceAllocator,
                                                index, OrtMemTypeDefault);
  const Pairs pairs(options);
  ThrowOnError(ort.CreateAndRegisterAllocatorV2(Environment().get(), CText(provider).get(),
                                                info.get(), settings.get(), pairs.keys.data(),
                                                pairs.values.data(), pairs.keys.size()));
}

}  // namespace

Env& Environment() {
  static auto* const env = new Env;  // Still there while the process exits.
  return *env;
}

OrtAllocator* DefaultAllocator() {
  return Get<OrtAllocator*>(OrtTable().GetAllocatorWithDefaultOptions);
}

nb::object Text(std::string_view text) { return Decode(text, "backslashreplace"); }

nb::object ExactText(std::string_view text) { return Decode(text, "surrogateescape"); }

CText::CText(nb::handle text) : owner_(nb::borrow(text)) {
  Py_ssize_t size = 0;
  if (PyUnicode_Check(text.ptr())) {
    characters_ = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (characters_ == nullptr) {
      PyErr_Clear();
      owner_ = text.attr("encode")("utf-8", "surrogateescape");
    }
  }
  if (PyBytes_Check(owner_.ptr())) {
    characters_ = PyBytes_AS_STRING(owner_.ptr());
    size = PyBytes_GET_SIZE(owner_.ptr());
  }
  if (characters_ == nullptr || std::cmp_not_equal(std::strlen(characters_), size)) {
    throw Error(ORT_INVALID_ARGUMENT,
                std::string("expected text without a NUL, found ") + nb::repr(text).c_str());
  }
}

Pairs::Pairs(const nb::dict& dict) {
  for (const auto [key, value] : dict) {
    keys.push_back(texts.emplace_back(key).get());
    values.push_back(texts.emplace_back(value).get());
  }
}

}  // namespace tenon::python

NB_MODULE(_native, module) {
  using namespace tenon;
  using namespace tenon::python;

  // A program may end while it still holds sessions or outputs.
  nb::set_leak_warnings(false);
  DefineErrors();
  DefineValues(module);
  DefineArrays(module);
  DefineOptions(module);
  DefineOperators(module);
  DefineSessions(module);

  module.def("version", Version);
  module.def("onnxruntime_version", [] { return OrtGetApiBase()->GetVersionString(); });
  module.def("build_info", [] { return OrtTable().GetBuildInfoString(); });
  module.def("set_log_level",
             [](int level) { Environment().SetLogLevel(static_cast<OrtLoggingLevel>(level)); });
  module.def("make_global_threads", MakeGlobalThreads);
  module.def("register_allocator", RegisterAllocator);
  module.def("register_plugin_file",
             [](nb::handle path) { RegisterPluginFile(CText(path).get()); });
  module.def("add_plugin_folder", [](nb::handle path) { AddPluginFolder(CText(path).get()); });
  module.def("plugin_folders", [] { return ToList(PluginFolders(), Path); });
  module.def("plugin_files", [] {
    return ToList(ListPluginFiles(), [](const PluginFile& file) {
      return nb::make_tuple(Text(file.name), Text(file.kind), Path(file.path), file.shadowed);
    });
  });
  module.def("plugins", Plugins);
  module.def("available_providers", AvailableProviders);
  module.def("devices", Devices);
  module.def("register_provider_library", RegisterProviderLibrary);
  module.def("unregister_provider_library", UnregisterProviderLibrary);
}
