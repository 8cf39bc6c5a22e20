#include "flags.h"

#include <cstdlib>

#include "text.h"

namespace tenon::cli {

uint64_t ModelFlags::MemoryLimit() const {
  constexpr int kLogMib = 20;
  int64_t mib = memory_limit;
  // The runtime refuses a variable that is no number.
  if (const char* text = std::getenv("TENON_MEMORY_LIMIT"); mib == 0 && text != nullptr) {
    mib = ParseInteger(text).value_or(0);
  }
  return mib > 0 && mib <= INT64_MAX >> kLogMib ? mib << kLogMib : UINT64_MAX;
}

void AddPluginFlag(CommandLine& line, std::vector<std::string>& files) {
  line.AddRepeated("--plugin", files, "FILE",
                   "A provider or an operator library that is not installed;\nmay be repeated");
}

void AddModelFlags(CommandLine& line, ModelFlags& flags) {
  line.AddArgument("MODEL", flags.path, "An ONNX model");
  line.Group("Session");
  line.AddOptional("-p,--providers", flags.providers, "LIST",
                   "NAME[:KEY=VALUE...],... in order of preference\n"
                   "(default: TENON_PROVIDERS, or else cpu)");
  AddPluginFlag(line, flags.plugins);
  line.AddCount("-t,--threads", flags.threads, 0,
                "Threads that compute (default 0: one per usable core)");
  line.AddCount(
      "--memory-limit", flags.memory_limit, 1,
      "MiB that the session's tensors may take\n(default: TENON_MEMORY_LIMIT, or else any)");
  line.AddFlag("--no-optimize", flags.no_optimize,
               "Run each node as written: fold and fuse nothing");
  line.AddFlag("--allow-newer-opsets", flags.allow_newer_opsets,
               "Try a model whose opset is newer than this release knows");
}

void AddInputFlags(CommandLine& line, InputFlags& flags) {
  line.AddArguments("INPUT", flags.files, "The same as --input");
  line.Group("Inputs");
  line.AddRepeated("-i,--input", flags.files, "[NAME=]FILE",
                   "A .npy, .npz, .pb or .json file; may be repeated");
  const Option of_random_inputs[] = {
      line.AddRepeated("--dim", flags.dims, "SYMBOL=N",
                       "Size of a symbolic dimension in random inputs (default 1)"),
      line.AddRepeated("--shape", flags.shapes, "NAME=N,N,...", "Whole shape of a random input"),
      line.AddRepeated("--range", flags.ranges, "NAME=LOW,HIGH",
                       "Bounds of a random input (default: 0,1 for floats; 1,1 for\n"
                       "bool and 32- or 64-bit integers, which suits ids and masks)"),
      line.AddCount("--seed", flags.seed, 0, "Seed for random inputs (default 0)")};
  if (flags.random) return;
  const Option random =
      line.AddFlag("--random", flags.random, "Make up the inputs that no file gives");
  for (const Option option : of_random_inputs) option.Needs(random);
}

void AddSaveJsonFlag(CommandLine& line, std::optional<std::string>& file) {
  line.AddOptional("--save-json", file, "FILE", "Also write what --json prints to a file");
}

void AddTimingFlags(CommandLine& line, TimingFlags& flags) {
  line.Group("Timing");
  line.AddCount("--warmup", flags.warmup, 0, "Untimed runs after the first (default 3)");
  const Option runs = line.AddCount("-n,--runs", flags.runs, 1, "Time exactly N runs");
  line.AddNumber("--seconds", flags.seconds, "S", "Time runs for this long, 5 at least (default 2)")
      .Excludes(runs);
}

}  // namespace tenon::cli
