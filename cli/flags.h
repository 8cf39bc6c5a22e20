// The options that several subcommands share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "command_line.h"

namespace tenon::cli {

struct ModelFlags {
  std::string path;
  std::optional<std::string> providers;  // In the syntax of TENON_PROVIDERS.
  std::vector<std::string> plugins;      // Files to register.
  int64_t threads = 0;                   // 0 leaves the choice to the runtime.
  int64_t memory_limit = 0;              // In MiB. 0 leaves it to TENON_MEMORY_LIMIT.
  bool no_optimize = false;
  bool allow_newer_opsets = false;

  // The limit in bytes, from the flag or the variable. UINT64_MAX stands for none.
  uint64_t MemoryLimit() const;
};

struct InputFlags {
  std::vector<std::string> files;   // FILE or NAME=FILE.
  bool random = false;              // Whether to make up the inputs that no file gives.
  std::vector<std::string> dims;    // SYMBOL=SIZE.
  std::vector<std::string> shapes;  // NAME=SIZE,SIZE,...
  std::vector<std::string> ranges;  // NAME=LOW,HIGH.
  int64_t seed = 0;
};

struct TimingFlags {
  int64_t warmup = 3;
  int64_t runs = 0;  // 0 means as many as fit in `seconds`.
  double seconds = 2;
};

// --plugin, which AddModelFlags() includes.
void AddPluginFlag(CommandLine& line, std::vector<std::string>& files);
// MODEL, and the group "Session".
void AddModelFlags(CommandLine& line, ModelFlags& flags);
// INPUT..., and the group "Inputs". It has --random unless `flags.random` is set already.
void AddInputFlags(CommandLine& line, InputFlags& flags);
// The group "Timing".
void AddSaveJsonFlag(CommandLine& line, std::optional<std::string>& file);
void AddTimingFlags(CommandLine& line, TimingFlags& flags);

}  // namespace tenon::cli
