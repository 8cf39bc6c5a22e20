#include "host/loader.h"

#include <elf.h>
#include <sys/stat.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstdio>
#include <cstring>
#include <list>
#include <set>
#include <span>
#include <tuple>

#include "base/abi_error.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "host/struct_sizes.h"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntryPoint = "GetExecutionProviderApi";

template <class... Args>
Status Unavailable(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kUnavailable, pattern, args...);
}

std::string MachineName(int machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86-64";
    case EM_AARCH64:
      return "aarch64";
    case EM_386:
      return "x86";
    case EM_ARM:
      return "ARM";
    default:
      return Format("ELF machine {}", machine);
  }
}

Result<struct stat> StatFile(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) {
    const std::string cause = std::generic_category().message(errno);
    std::error_code is_no_link;
    const std::string target = fs::read_symlink(path, is_no_link);
    if (is_no_link) return Fail(ErrorCode::kNoSuchFile, "cannot read it: {}", cause);
    return Fail(ErrorCode::kNoSuchFile, "it is a broken link to {}: {}", target, cause);
  }
  if (S_ISREG(facts.st_mode)) return facts;
  return Unavailable("expected a shared library, found {}",
                     S_ISDIR(facts.st_mode) ? "a folder" : "a pipe, socket or device");
}

// dlopen dies of SIGBUS on a file that is cut, and says "no such file" of one for another machine.
Status CheckElfFile(const std::string& path, uint64_t size) {
#if defined(__aarch64__)
  constexpr int kThisMachine = EM_AARCH64;
#else
  constexpr int kThisMachine = EM_X86_64;
#endif
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) return Unavailable("cannot read it: {}", std::generic_category().message(errno));

  Elf64_Ehdr header{};
  bool whole = std::fread(&header, 1, sizeof header, file.get()) == sizeof header;
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return Unavailable("expected a shared library, found {} bytes that are not one", size);
  }
  const bool is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
  const bool is_big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
  const int machine = is_big_endian ? __builtin_bswap16(header.e_machine) : header.e_machine;
  if (whole && (machine != kThisMachine || is_32_bit || is_big_endian)) {
    return Unavailable("expected a library for {}, found one for {}{}{}", MachineName(kThisMachine),
                       is_32_bit ? "32-bit " : "", is_big_endian ? "big-endian " : "",
                       MachineName(machine));
  }
  const auto holds = [&](uint64_t offset, uint64_t length) {
    return length <= size && offset <= size - length;
  };
  // dlopen does not need the table of sections, but it is what linkers write last.
  whole = whole && holds(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)) &&
          std::fseek(file.get(), static_cast<long>(header.e_phoff), SEEK_SET) == 0;
  for (int i = 0; whole && i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    // Only these are mapped. `strip` can leave others that reach past the end of the file.
    whole = std::fread(&segment, sizeof segment, 1, file.get()) == 1 &&
            (segment.p_type != PT_LOAD || holds(segment.p_offset, segment.p_filesz));
  }
  return whole ? Status() : Unavailable("the file is cut short, at {} bytes", size);
}

// Checks a counted list of pointers to structs, and asks `is_complete` of each.
template <class T, class F>
Status CheckList(const char* what, const T* const* list, size_t count, F is_complete) {
  if (list == nullptr && count > 0) return Misuse("the list of {}s is null", what);
  for (size_t i = 0; i < count; ++i) {
    TENON_CHECK(CheckStruct(list[i]));
    if (!is_complete(*list[i])) return Misuse("{} {} lacks a name or a function", what, i);
  }
  return {};
}

Status CheckOptions(const TenonProviderFactory& factory) {
  TENON_CHECK(CheckList("option", factory.options, factory.option_count,
                        [](const TenonOption& o) { return o.name && o.default_value; }));
  std::set<std::string_view> taken = {"fallback", "exclude_ops", "exclude_nodes"};
  for (const TenonOption* option : std::span(factory.options, factory.option_count)) {
    if (option->type < TENON_OPTION_TEXT || option->type > TENON_OPTION_BOOL) {
      return Misuse("option \"{}\": {} is no TenonOptionType", option->name, option->type);
    }
    for (const char* name : {option->name, option->alias}) {
      if (name != nullptr && *name != '\0' && !taken.insert(name).second) {
        return Misuse("option \"{}\": the host or another option has that name", name);
      }
    }
  }
  return {};
}

Status CheckTable(const TenonPlugin* plugin) {
  TENON_CHECK(CheckStruct(plugin));
  if (plugin->required_abi_version > TENON_ABI_VERSION) {
    return Unavailable("it needs version {} of the plugin ABI and this Tenon has {}: upgrade Tenon",
                       plugin->required_abi_version, TENON_ABI_VERSION);
  }
  if (!plugin->name || !plugin->version) return Misuse("the table lacks a name or a version");
  // These would end the name in a list of providers, or in a path.
  if (*plugin->name == '\0' || std::strpbrk(plugin->name, ",:=/ ") != nullptr) {
    return Misuse("expected a name without blanks or any of ,:=/, found \"{}\"", plugin->name);
  }
  if (const TenonProviderFactory* factory = plugin->provider) {
    TENON_CHECK(CheckStruct(factory));
    if (!factory->list_devices || !factory->create) return Misuse("the provider lacks a function");
    if (!factory->get_current_device != !factory->set_current_device) {
      return Misuse("the provider has one of the functions for the current device, but not both");
    }
    TENON_CHECK(CheckOptions(*factory));
  }
  TENON_CHECK(
      CheckList("operator", plugin->operators, plugin->operator_count,
                [](const TenonOperator& op) { return op.domain && op.op_type && op.infer; }));
  for (const TenonOperator* op : std::span(plugin->operators, plugin->operator_count)) {
    TENON_CHECK(CheckList("kernel", op->kernels, op->kernel_count,
                          [](const TenonKernel& k) { return k.provider && k.compile; }));
  }
  return {};
}

Status ProviderOfOnnxRuntime() {
  return Unavailable(
      "it is not a Tenon plugin, but a provider of ONNX Runtime's: use Tenon's for that backend");
}

// A file whose entry point has been called.
struct Library {
  std::string path;
  struct stat facts;
  boost::dll::shared_library handle;
  const TenonPlugin* plugin = nullptr;  // Set once the entry point has succeeded.
};

Result<Library*> OpenLibrary(const std::string& path) {
  static auto& never_unloaded = *new std::list<Library>;
  TENON_TRY(const struct stat facts, StatFile(path));
  const auto version = [](const struct stat& file) {
    return std::tuple(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  };
  // dlopen answers a path that it knows with the file that was there before, unless it is respelt.
  std::string spelling = path;
  for (Library& library : never_unloaded) {
    if (library.path == path) spelling.insert(spelling.rfind('/'), "/.");
    if (library.facts.st_dev != facts.st_dev || library.facts.st_ino != facts.st_ino) continue;
    if (version(library.facts) == version(facts)) return &library;
    return Unavailable(
        "it was overwritten after this process had opened it: restart the process. To replace a "
        "plugin that is in use, remove the old file first");
  }
  TENON_CHECK(CheckLibraryFile(path));
  Log(TENON_LOG_VERBOSE, path, "loading it and running its constructors");
  // Bound now, so that a missing symbol is an error here and not a crash in the middle of a run.
  namespace mode = boost::dll::load_mode;
  std::error_code error;
  boost::dll::shared_library handle(spelling, error, mode::rtld_now | mode::rtld_local);
  if (error) {
    const char* cause = dlerror();
    return Unavailable("cannot load it: {}", cause != nullptr ? cause : error.message());
  }
  if (!handle.has(kEntryPoint)) {
    if (handle.has("CreateEpFactories")) return ProviderOfOnnxRuntime();
    return Unavailable("it is not a Tenon plugin: it does not export {}", kEntryPoint);
  }
  return &never_unloaded.emplace_back(Library{path, facts, std::move(handle)});
}

}  // namespace

Status CheckLibraryFile(const std::string& path) {
  // By name, since those libraries do not load outside of ONNX Runtime.
  if (path.substr(path.rfind('/') + 1).starts_with("libonnxruntime_providers_")) {
    return ProviderOfOnnxRuntime();
  }
  TENON_TRY(const struct stat facts, StatFile(path));
  return CheckElfFile(path, facts.st_size);
}

Result<const TenonPlugin*> EnterPlugin(TenonEntryPoint* entry) {
  const TenonPlugin* plugin = nullptr;
  TENON_CHECK(FromError(entry(TENON_ABI_VERSION, HostTable(), &plugin)));
  TENON_CHECK(CheckTable(plugin));
  return plugin;
}

Result<const TenonPlugin*> LoadPlugin(const std::string& path) {
  const FloatScope floats;  // A library that was built with -ffast-math changes them as it loads.
  TENON_TRY(Library* const library, OpenLibrary(path));
  if (library->plugin == nullptr) {
    Log(TENON_LOG_VERBOSE, path, "calling its entry point");
    TENON_TRY(library->plugin, EnterPlugin(&library->handle.get<TenonEntryPoint>(kEntryPoint)));
    Log(TENON_LOG_INFO, path,
        Format("opened {} {}", library->plugin->name, library->plugin->version));
  }
  return library->plugin;
}

std::string CoreFolder() {
  std::error_code error;
  const fs::path file = boost::dll::symbol_location(CoreFolder, error);
  return fs::weakly_canonical(file, error).parent_path().string();
}

}  // namespace tenon::core
