// The subcommands. Each returns what is to go to standard output, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon::cli {

struct ModelFlags {
  std::string path;
  std::optional<std::string> providers;  // In the syntax of TENON_PROVIDERS.
  int64_t threads = 0;                   // 0 leaves the choice to the runtime.
  bool no_optimize = false;
  bool allow_newer_opsets = false;
};

struct InputFlags {
  std::vector<std::string> files;   // FILE or NAME=FILE.
  bool random = false;              // Whether to make up the inputs that no file gives.
  std::vector<std::string> dims;    // SYMBOL=SIZE.
  std::vector<std::string> shapes;  // NAME=SIZE,SIZE,...
  std::vector<std::string> ranges;  // NAME=LOW,HIGH.
  int64_t seed = 0;
};

struct RunFlags {
  ModelFlags model;
  InputFlags inputs;
  std::vector<std::string> outputs;  // Names, or lists of them. None means all.
  std::optional<std::string> save;
  int64_t values = 8;  // How many of each output's values to show.
  int64_t top = 0;     // How many of each row's greatest values to show.
};

struct TimingFlags {
  int64_t warmup = 3;
  int64_t runs = 0;  // 0 means as many as fit in `seconds`.
  double seconds = 2;
};

struct BenchFlags {
  ModelFlags model;
  InputFlags inputs{.random = true};
  TimingFlags timing;
  bool all_steps = false;
};

std::string Run(const RunFlags& flags, bool json);
std::string Bench(const BenchFlags& flags, bool json);
std::string Inspect(const std::string& model_path, bool json);
std::string Operators(bool json);
std::string Providers(bool json);

}  // namespace tenon::cli
