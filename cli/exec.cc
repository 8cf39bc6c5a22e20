// tenon exec
#include <dlfcn.h>
#include <tenon/ort_api.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "commands.h"
#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

// A part of what gives a program Tenon in place of ONNX Runtime.
std::string FindInCompat(const char* name) {
  Dl_info library{};
  if (dladdr(OrtGetApiBase(), &library) == 0) Fail("cannot tell where libtenon.so is");
  std::string path =
      std::filesystem::canonical(library.dli_fname).parent_path() / "tenon/compat" / name;
  if (!std::filesystem::exists(path)) {
    Fail("{} is missing: install Tenon's component compat", Quoted(path));
  }
  if (path.find(':') != std::string::npos) {
    Fail("the loader cannot be given {}: move Tenon to a path without a colon", Quoted(path));
  }
  return path;
}

void SetVariable(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) != 0) Fail("cannot set {}: {}", name, std::strerror(errno));
}

// An empty entry would stand for the current folder.
void PutFirstIn(const char* variable, const std::string& path) {
  const char* const others = std::getenv(variable);
  SetVariable(variable, others != nullptr && *others != '\0' ? path + ":" + others : path);
}

}  // namespace

Outcome Exec(CommandLine& line) {
  std::optional<std::string> providers;
  line.AddOptional("-p,--providers", providers, "LIST", "Sets TENON_PROVIDERS for the program");
  line.Footer(
      "The program and its arguments follow \"--\". The exit code is the program's.\n\n"
      "Examples:\n  tenon exec -p openvino -- ./my_program input.wav\n"
      "  tenon exec -- python app.py");
  char** const command = line.TakeCommand();
  line.Parse();
  if (line.json()) Fail<UsageError>("--json: the output of exec is the program's own");
  if (command[0] == nullptr) Fail<UsageError>("expected a program: tenon exec -- PROGRAM ARGS");

  PutFirstIn("LD_AUDIT", FindInCompat("redirect.so"));
  PutFirstIn("PYTHONPATH", FindInCompat("python"));
  if (providers) SetVariable("TENON_PROVIDERS", *providers);
  // This command ignores them, which the program would inherit.
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  execvp(command[0], command);
  Fail("cannot run {}: {}", Quoted(command[0]), std::strerror(errno));
}

}  // namespace tenon::cli
