// The list of subcommands, the output streams and the exit codes.
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "commands.h"
#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kUsage = 2 };

constexpr Subcommand kSubcommands[] = {
    {"run", "Run a model once, and summarise or save its outputs", Run},
    {"bench", "Measure a model's latency, memory and time per step", Bench},
    {"verify", "Find the first node that gives another answer, or a NaN", Verify},
    {"inspect", "Describe a model without running it", Inspect},
    {"explain", "Show which provider took each node and why, as text or a picture", Explain},
    {"exec", "Run a program that was built for ONNX Runtime on Tenon", Exec},
    {"operators", "List the operators that the plugins run", Operators},
    {"doctor", "Test each plugin, and tell why one fails and how to mend it", Doctor},
    {"providers", "List the plugins found, and whether they work", Providers},
    {"check-provider", "Run ONNX's cases and the plugin ABI's rules on a provider", CheckProvider},
};

ExitCode Complain(std::string_view message, ExitCode code) {
  std::fprintf(stderr, "tenon: %s\n", Printable(message).c_str());
  return code;
}

ExitCode Main(int argc, char** argv) {
  // A write that fails should be reported, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const auto [output, failed] = CommandLine::Dispatch(kSubcommands, argc, argv);
    if (std::fwrite(output.data(), 1, output.size(), stdout) != output.size() ||
        std::fflush(stdout) != 0) {
      Fail("cannot write to standard output: {}", std::strerror(errno));
    }
    return failed ? kFailure : kSuccess;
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
