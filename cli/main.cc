// The command line, the output streams and the exit codes.
#include <tenon/tenon.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "commands.h"
#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kUsage = 2 };

// CLI11's own conversion would read "010" as octal and saturate on overflow.
CLI::Option* AddCount(CLI::App& app, const std::string& names, int64_t& count, int64_t least,
                      const std::string& help) {
  const auto store = [names, &count, least](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value || *value < least) {
      Fail<UsageError>("{}: expected a whole number, {} or more, found {}",
                       Split(names, ",").back(), least, Quoted(text));
    }
    count = *value;
  };
  return app.add_option_function<std::string>(names, store, help)->type_name("N");
}

// An option that may be repeated, and takes one value each time.
CLI::Option* AddRepeated(CLI::App& app, const std::string& names, std::vector<std::string>& values,
                         const std::string& form, const std::string& help) {
  const auto store = [&values](const std::vector<std::string>& given) {
    values.insert(values.end(), given.begin(), given.end());
  };
  return app.add_option_function<std::vector<std::string>>(names, store, help)
      ->allow_extra_args(false)
      ->option_text(form);
}

CLI::Option* AddOptional(CLI::App& app, const std::string& names, std::optional<std::string>& value,
                         const std::string& form, const std::string& help) {
  const auto store = [&value](const std::string& given) { value = given; };
  return app.add_option_function<std::string>(names, store, help)->type_name(form);
}

void AddModelPath(CLI::App& app, std::string& path) {
  app.add_option("MODEL", path, "An ONNX model")->required()->option_text(" ");
}

void AddModelFlags(CLI::App& app, ModelFlags& flags) {
  const std::string group = "Session";
  AddModelPath(app, flags.path);
  AddOptional(app, "-p,--providers", flags.providers, "LIST",
              "NAME[:KEY=VALUE...],... in order of preference\n"
              "(default: TENON_PROVIDERS, or else cpu)")
      ->group(group);
  AddCount(app, "-t,--threads", flags.threads, 0,
           "Threads that compute (default 0: one per usable core)")
      ->group(group);
  app.add_flag("--no-optimize", flags.no_optimize,
               "Run each node as written: fold and fuse nothing")
      ->group(group);
  app.add_flag("--allow-newer-opsets", flags.allow_newer_opsets,
               "Try a model whose opset is newer than this release knows")
      ->group(group);
}

void AddInputFlags(CLI::App& app, InputFlags& flags) {
  const std::string group = "Inputs";
  AddRepeated(app, "INPUT", flags.files, " ", "The same as --input")->allow_extra_args();
  AddRepeated(app, "-i,--input", flags.files, "[NAME=]FILE",
              "A .npy, .npz, .pb or .json file; may be repeated")
      ->group(group);
  AddRepeated(app, "--dim", flags.dims, "SYMBOL=N",
              "Size of a symbolic dimension in random inputs (default 1)")
      ->group(group);
  AddRepeated(app, "--shape", flags.shapes, "NAME=N,N,...", "Whole shape of a random input")
      ->group(group);
  AddRepeated(app, "--range", flags.ranges, "NAME=LOW,HIGH",
              "Bounds of a random input (default: 0,1 for floats; 1,1 for\n"
              "bool and 32- or 64-bit integers, which suits ids and masks)")
      ->group(group);
  AddCount(app, "--seed", flags.seed, 0, "Seed for random inputs (default 0)")->group(group);
}

void DescribeRun(CLI::App& app, RunFlags& flags) {
  const std::string group = "Outputs";
  AddModelFlags(app, flags.model);
  AddInputFlags(app, flags.inputs);
  CLI::Option* random =
      app.add_flag("--random", flags.inputs.random, "Make up the inputs that no file gives")
          ->group("Inputs");
  for (const char* name : {"--dim", "--shape", "--range", "--seed"}) {
    app.get_option(name)->needs(random);
  }
  AddRepeated(app, "--outputs", flags.outputs, "NAME,...", "Outputs to compute (default: all)")
      ->group(group);
  AddOptional(app, "-o,--save", flags.save, "PATH",
              "Save to a .npz, .npy, .json or .pb file, or to a folder/")
      ->group(group);
  AddCount(app, "--values", flags.values, 0, "Show each output's first N values (default 8)")
      ->group(group);
  AddCount(app, "--top", flags.top, 1, "Show the K greatest values of each row, with their indices")
      ->type_name("K")
      ->group(group);
  app.footer(
      "Examples:\n"
      "  tenon run resnet.onnx image.npy --top 5\n"
      "  tenon run bert.onnx -i input_ids=ids.json -i attention_mask=mask.npy -o out.npz\n"
      "  tenon run bert.onnx --random --dim length=128");
}

void AddTimingFlags(CLI::App& app, TimingFlags& flags) {
  const std::string group = "Timing";
  AddCount(app, "--warmup", flags.warmup, 0, "Untimed runs after the first (default 3)")
      ->group(group);
  CLI::Option* runs = AddCount(app, "-n,--runs", flags.runs, 1, "Time exactly N runs");
  const auto store = [&flags](const double& seconds) {
    if (!std::isfinite(seconds) || seconds < 0) {
      Fail<UsageError>("--seconds: expected a number, 0 or more, found {}", seconds);
    }
    flags.seconds = seconds;
  };
  app.add_option_function<double>("--seconds", store,
                                  "Time runs for this long, 5 at least (default 2)")
      ->option_text("S")
      ->excludes(runs->group(group))
      ->group(group);
}

void DescribeBench(CLI::App& app, BenchFlags& flags) {
  AddModelFlags(app, flags.model);
  AddInputFlags(app, flags.inputs);
  AddTimingFlags(app, flags.timing);
  app.add_flag("--steps", flags.all_steps, "List every step in order, not just the slowest")
      ->group("Timing");
  app.footer(
      "Inputs that no file gives are random.\n\n"
      "Examples:\n"
      "  tenon bench resnet.onnx --threads 2\n"
      "  tenon bench bert.onnx --dim length=128 --runs 100 --steps");
}

// Returns what is to go to standard output.
std::string Dispatch(int argc, char** argv) {
  CLI::App app("Runs ONNX models.", "tenon");
  app.set_version_flag("--version", fmt::format("tenon {}", Version()),
                       "Print the version and exit");
  app.require_subcommand(0, 1);
  bool json = false;
  const auto add_command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    command.add_flag("--json", json, "Print the result as JSON");
    return command;
  };

  RunFlags run_flags;
  CLI::App& run = add_command("run", "Run a model once, and summarise or save its outputs");
  DescribeRun(run, run_flags);
  BenchFlags bench_flags;
  CLI::App& bench = add_command("bench", "Measure a model's latency, memory and time per step");
  DescribeBench(bench, bench_flags);
  std::string inspected;
  CLI::App& inspect = add_command("inspect", "Describe a model without running it");
  AddModelPath(inspect, inspected);
  inspect.footer("Example:\n  tenon inspect resnet.onnx");
  CLI::App& operators = add_command("operators", "List the operators that the plugins run");
  operators.footer("Example:\n  tenon operators | grep Conv");
  CLI::App& providers = add_command("providers", "List the plugins found, and whether they work");
  providers.footer("Example:\n  TENON_PLUGIN_PATH=my/plugins tenon providers --json");
  app.footer(
      "Example:\n  tenon run resnet.onnx image.npy --top 5\n\n"
      "'tenon SUBCOMMAND --help' tells more. Exit codes: 0 success, 1 failure, 2 wrong usage.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    Fail<UsageError>("{} (see 'tenon {}--help')", error.what(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  if (run.parsed()) return Run(run_flags, json);
  if (bench.parsed()) return Bench(bench_flags, json);
  if (inspect.parsed()) return Inspect(inspected, json);
  if (operators.parsed()) return Operators(json);
  if (providers.parsed()) return Providers(json);
  Fail<UsageError>(
      "expected a subcommand: run, bench, inspect, operators or providers (see 'tenon --help')");
}

ExitCode Complain(std::string_view message, ExitCode code) {
  std::fprintf(stderr, "tenon: %s\n", Printable(message).c_str());
  return code;
}

ExitCode Main(int argc, char** argv) {
  // A write that fails should be reported, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const std::string output = Dispatch(argc, argv);
    if (std::fwrite(output.data(), 1, output.size(), stdout) != output.size() ||
        std::fflush(stdout) != 0) {
      Fail("cannot write to standard output: {}", std::strerror(errno));
    }
    return kSuccess;
  } catch (const UsageError& error) {
    return Complain(error.what(), kUsage);
  } catch (const std::bad_alloc&) {
    return Complain("out of memory", kFailure);
  } catch (const std::exception& error) {
    return Complain(error.what(), kFailure);
  }
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) { return tenon::cli::Main(argc, argv); }
