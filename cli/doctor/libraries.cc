#include "doctor/libraries.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>

#include "child.h"
#include "doctor/paths.h"
#include "error.h"

namespace tenon::cli {
namespace {

using Texts = std::vector<std::string>;

void AddOnce(Texts& texts, const std::string& text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(text);
}

// The parts of `text` that stand where `pattern` has a '*', if the rest is as in the pattern.
std::optional<Texts> Match(std::string_view text, std::string_view pattern) {
  const Texts literals = Split(pattern, "*");
  if (!text.starts_with(literals[0])) return std::nullopt;
  text.remove_prefix(literals[0].size());
  Texts parts;
  for (const std::string& literal : std::span(literals).subspan(1)) {
    const size_t end = literal.empty() ? text.size() : text.find(literal);
    if (end == std::string_view::npos) return std::nullopt;
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + literal.size());
  }
  return parts;
}

// ---- The loader's account -----------------------------------------------------------------------

struct Trace {
  std::string text;
  bool crashed = false;
};

// What `ldd` does, with the loader's log of its searches.
Trace TraceLoader(const std::string& path, double timeout) {
  Dl_info loader{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) == 0) return {};
  const int log = memfd_create("trace", MFD_CLOEXEC);
  if (log < 0) return {};
  const auto work = [&](const MessageHandler& /*send*/) {
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
    setenv("LD_DEBUG", "libs,files", 1);
    unsetenv("LD_DEBUG_OUTPUT");
    execl(loader.dli_fname, loader.dli_fname, path.c_str(), nullptr);
  };
  Trace trace;
  trace.crashed = RunInChild(work, {}, timeout).kind == ChildEnd::Kind::kSignal;
  trace.text.resize(std::max<off_t>(lseek(log, 0, SEEK_END), 0));
  trace.text.resize(std::max<ssize_t>(pread(log, trace.text.data(), trace.text.size(), 0), 0));
  close(log);
  return trace;
}

// The loader tries subfolders for the processor's features before each folder.
Texts WithoutFeatureFolders(const Texts& folders) {
  Texts plain;
  for (const std::string& folder : folders) {
    const auto is_parent = [&](const std::string& parent) {
      if (!folder.starts_with(parent + '/')) return false;
      const std::string child = Split(folder.substr(parent.size() + 1), "/")[0];
      constexpr std::string_view kFeatures[] = {"glibc-hwcaps", "tls",      "x86_64",  "haswell",
                                                "avx512_1",     "xeon_phi", "aarch64", "atomics"};
      return std::ranges::count(kFeatures, child) > 0;
    };
    if (std::ranges::none_of(folders, is_parent)) AddOnce(plain, folder);
  }
  return plain;
}

// Takes the trace a line at a time.
class TraceReader {
 public:
  void Read(std::string_view line) {
    // A line of the log starts with the process's number and a tab; one of the result, with a tab.
    const size_t start = line.find_first_not_of(" :0123456789");
    if (start != std::string_view::npos && line[start] == '\t') line.remove_prefix(start + 1);

    if (const auto need = Match(line, "file=* [0];  needed by * [0]")) {
      searches_.push_back({.name = need->at(0), .needed_by = need->at(1)});
    } else if (searches_.empty()) {
      return;
    } else if (const auto list = Match(line, " search path=*\t\t(*)")) {
      for (const std::string& folder : WithoutFeatureFolders(Split(list->at(0), ":"))) {
        AddOnce(folders_[list->at(1)], folder);
        AddOnce(searches_.back().searched, folder);
      }
    } else if (const auto cache = Match(line, " search cache=*")) {
      AddOnce(searches_.back().searched, cache->at(0));
    } else if (const auto file = Match(line, "  trying file=*")) {
      searches_.back().path = file->at(0);
    } else if (const auto missing = Match(line, "* => not found")) {
      AddMissing(missing->at(0));
    } else if (const auto lack = Match(line, "*: *: version `*' not found (required by *)")) {
      // The log repeats each of these in other words.
      if (!line.ends_with("(continued)")) AddLackedVersion(lack->at(1), lack->at(2), lack->at(3));
    } else if (Match(line, "*: error while loading shared libraries: *")) {
      BlameLastFile();
    }
  }

  // For when the loader gave up, or crashed, on a file that it had found.
  void BlameLastFile() {
    if (searches_.empty()) return;
    const LibraryFault& last = searches_.back();
    faults.push_back({LibraryFault::Kind::kDamaged, last.name, last.needed_by, last.path});
  }

  // Every folder in which the loader looked for anything.
  Texts AllFolders() const {
    Texts all;
    for (const auto& [origin, folders] : folders_) {
      for (const std::string& folder : folders) AddOnce(all, folder);
    }
    return all;
  }

  std::vector<LibraryFault> faults;

 private:
  void AddMissing(const std::string& name) {
    const auto search = std::ranges::find(searches_, name, &LibraryFault::name);
    if (search == searches_.end() || std::ranges::count(faults, name, &LibraryFault::name)) return;
    LibraryFault fault{LibraryFault::Kind::kMissing, name, search->needed_by};
    // A search leaves out the folders that an earlier one found not to exist, and those matter
    // most.
    for (const std::string& origin :
         {"RPATH from file " + fault.needed_by, std::string("LD_LIBRARY_PATH"),
          "RUNPATH from file " + fault.needed_by}) {
      for (const std::string& folder : folders_[origin]) AddOnce(fault.searched, folder);
    }
    for (const std::string& folder : search->searched) AddOnce(fault.searched, folder);
    faults.push_back(std::move(fault));
  }

  void AddLackedVersion(const std::string& path, const std::string& version,
                        const std::string& needed_by) {
    auto fault = std::ranges::find(faults, path, &LibraryFault::path);
    if (fault == faults.end()) {
      fault = faults.insert(fault,
                            {LibraryFault::Kind::kWrongVersion, FileNameOf(path), needed_by, path});
    }
    AddOnce(fault->versions, version);
  }

  std::vector<LibraryFault> searches_;    // One for each library that was looked for.
  std::map<std::string, Texts> folders_;  // By their origin, such as "LD_LIBRARY_PATH".
};

// ---- Beyond the loader --------------------------------------------------------------------------

// The name in dlerror's message, if the plugin passes that on.
std::optional<std::string> UnopenedLibrary(const std::string& reason) {
  const size_t end = reason.find(": cannot open shared object file");
  if (end == std::string::npos) return std::nullopt;
  return Split(reason.substr(0, end), " /\"'(").back();
}

// Patterns for the folders in which vendors' installers and Python's packages put libraries.
Texts LikelyFolders(const std::string& plugin_path) {
  const std::string own = Literally(FolderOf(plugin_path));
  Texts folders = {own,
                   own + "/*",
                   own + "/../*",
                   "/usr/lib{,64,/*-linux-gnu,/wsl/lib}",
                   "/usr/local/{,*/}lib{,64}",
                   "/opt/*/lib{,64}",
                   "/opt/intel/openvino*/runtime/{lib/*,3rdparty/tbb/lib}",
                   "/opt/intel/oneapi/*/latest/lib"};
  Texts prefixes = {"/usr", "/usr/local"};
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(name)) prefixes.push_back(Literally(prefix));
  }
  if (const char* home = std::getenv("HOME")) prefixes.push_back(Literally(home) + "/.local");
  for (const std::string& prefix : prefixes) {
    folders.push_back(prefix + "/lib");
    folders.push_back(prefix + "/lib/python3*/*-packages/{*/lib,*/libs,*libs,nvidia/*/lib}");
  }
  return folders;
}

void FindCopies(LibraryFault& fault, const Texts& folder_patterns) {
  const std::string stem = fault.name.substr(0, fault.name.find(".so"));
  Texts seen = {RealPath(fault.path)};
  // The copies first, so that the other names of their files are not taken for other versions.
  for (const bool exact : {true, false}) {
    const std::string name = exact ? Literally(fault.name) : Literally(stem) + ".so*";
    for (const std::string& folder : folder_patterns) {
      for (const std::string& path : Glob(fmt::format("{}/{}", folder, name))) {
        const std::string real = RealPath(path);
        if (real.empty() || std::ranges::count(seen, real) > 0) continue;
        seen.push_back(real);
        (exact ? fault.copies : fault.other_versions)
            .push_back(RealPath(FolderOf(path)) + '/' + FileNameOf(path));
      }
    }
  }
}

// The loader passes over a file for another processor, or a broken link, as if it were not there.
void NoteUnusableFile(LibraryFault& fault) {
  for (const std::string& folder : fault.searched) {
    const Texts there = Glob(Literally(folder + '/' + fault.name));
    if (there.empty()) continue;
    fault.kind = LibraryFault::Kind::kDamaged;
    fault.path = there[0];
    return;
  }
}

}  // namespace

std::vector<LibraryFault> FindLibraryFaults(const Probe& plugin, double timeout) {
  if (!IsFile(plugin.path)) return {};
  const Trace trace = TraceLoader(plugin.path, timeout);
  TraceReader reader;
  for (const std::string& line : Split(trace.text, "\n")) reader.Read(line);
  if (trace.crashed) reader.BlameLastFile();
  std::vector<LibraryFault> faults = std::move(reader.faults);
  if (const auto name = UnopenedLibrary(plugin.reason); name && faults.empty()) {
    faults.push_back({LibraryFault::Kind::kMissing, *name, plugin.path});
  }
  Texts folders = LikelyFolders(plugin.path);
  for (const std::string& folder : reader.AllFolders()) folders.push_back(Literally(folder));
  for (LibraryFault& fault : faults) {
    NoteUnusableFile(fault);
    FindCopies(fault, folders);
  }
  return faults;
}

}  // namespace tenon::cli
