// The command line. A subcommand declares its options here, and then has them parsed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace tenon::cli {

// What a subcommand has to say. An error, which has no result, is thrown instead.
struct Outcome {
  std::string text;     // For standard output.
  bool failed = false;  // Whether the text is bad news, so that the exit code is 1.
};

class CommandLine;

struct Subcommand {
  const char* name;
  const char* summary;
  Outcome (*run)(CommandLine& line);
};

// A declared option. The methods return it again, so that calls chain.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  // What the help calls its value.
  Option Form(const std::string& form) const;
  Option Needs(Option other) const;
  Option Excludes(Option other) const;

 private:
  CLI::Option* option_;
};

// `names` is such as "-t,--threads", or "MODEL" for a positional argument. Parse() writes to the
// variables, and leaves those of absent options as they are.
class CommandLine {
 public:
  // Runs the subcommand that the arguments name, or answers --help or --version.
  static Outcome Dispatch(std::span<const Subcommand> subcommands, int argc, char** argv);

  // Puts the options that follow under this heading of the help.
  void Group(const std::string& heading) { group_ = heading; }
  // The end of the help, for examples.
  void Footer(const std::string& text);

  // A positional argument that must be given.
  void AddArgument(const std::string& name, std::string& value, const std::string& help);
  // Any number of positional arguments.
  void AddArguments(const std::string& name, std::vector<std::string>& values,
                    const std::string& help);
  Option AddFlag(const std::string& names, bool& value, const std::string& help);
  Option AddCount(const std::string& names, int64_t& count, int64_t least, const std::string& help);
  // Takes a finite number, 0 or more.
  Option AddNumber(const std::string& names, double& number, const std::string& form,
                   const std::string& help);
  Option AddOptional(const std::string& names, std::optional<std::string>& value,
                     const std::string& form, const std::string& help);
  // May be repeated, and takes one value each time.
  Option AddRepeated(const std::string& names, std::vector<std::string>& values,
                     const std::string& form, const std::string& help);

  // What follows "--", exactly as given and ending in a null, which Parse() then leaves alone.
  char** TakeCommand();

  // Returns only if the subcommand is to do its work: not for --help, nor for wrong usage.
  void Parse();
  // Whether --json was given, which every subcommand has.
  bool json() const { return json_; }

 private:
  CommandLine(int argc, char** argv);
  Option Grouped(CLI::Option* option) const;

  int argc_;
  char** argv_;
  std::unique_ptr<CLI::App> program_;
  CLI::App* chosen_ = nullptr;
  std::string group_ = "Options";
  bool json_ = false;
};

}  // namespace tenon::cli
