// The only file that includes CLI11, which is slow to compile.
#include "command_line.h"

#include <tenon/tenon.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

// Thrown past the subcommand, when the arguments ask for the help or the version.
struct Answer {
  std::string text;
};

std::string LongName(const std::string& names) { return Split(names, ",").back(); }

}  // namespace

Option Option::Form(const std::string& form) const { return Option(option_->type_name(form)); }
Option Option::Needs(Option other) const { return Option(option_->needs(other.option_)); }
Option Option::Excludes(Option other) const { return Option(option_->excludes(other.option_)); }

CommandLine::CommandLine(int argc, char** argv)
    : argc_(argc), argv_(argv), program_(std::make_unique<CLI::App>("Runs ONNX models.", "tenon")) {
  program_->set_version_flag("--version", fmt::format("tenon {}", Version()),
                             "Print the version and exit");
  program_->require_subcommand(0, 1);
}

Outcome CommandLine::Dispatch(std::span<const Subcommand> subcommands, int argc, char** argv) {
  CommandLine line(argc, argv);
  const Subcommand* chosen = nullptr;
  std::vector<std::string> names;
  for (const Subcommand& subcommand : subcommands) {
    CLI::App* app = line.program_->add_subcommand(subcommand.name, subcommand.summary);
    app->add_flag("--json", line.json_, "Print the result as JSON");
    names.emplace_back(subcommand.name);
    if (argc > 1 && names.back() == argv[1]) {
      chosen = &subcommand;
      line.chosen_ = app;
    }
  }
  line.program_->footer(
      "Example:\n  tenon run resnet.onnx image.npy --top 5\n\n"
      "'tenon SUBCOMMAND --help' tells more. Exit codes: 0 success, 1 failure, 2 wrong usage.");
  try {
    if (chosen != nullptr) return chosen->run(line);
    line.Parse();
  } catch (const Answer& answer) {
    return {answer.text};
  }
  Fail<UsageError>("expected a subcommand: {} (see 'tenon --help')", Join(names));
}

char** CommandLine::TakeCommand() {
  char** const end = argv_ + argc_;
  char** const mark = std::find(argv_, end, std::string_view("--"));
  argc_ = static_cast<int>(mark - argv_);
  return mark == end ? end : mark + 1;
}

void CommandLine::Parse() {
  try {
    program_->parse(argc_, argv_);
  } catch (const CLI::CallForHelp&) {
    throw Answer{program_->help()};
  } catch (const CLI::CallForVersion& version) {
    throw Answer{fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    Fail<UsageError>("{} (see 'tenon {}--help')", error.what(),
                     chosen_ == nullptr ? "" : chosen_->get_name() + " ");
  }
}

void CommandLine::Footer(const std::string& text) { chosen_->footer(text); }

Option CommandLine::Grouped(CLI::Option* option) const { return Option(option->group(group_)); }

void CommandLine::AddArgument(const std::string& name, std::string& value,
                              const std::string& help) {
  chosen_->add_option(name, value, help)->required()->option_text(" ");
}

void CommandLine::AddArguments(const std::string& name, std::vector<std::string>& values,
                               const std::string& help) {
  AddRepeated(name, values, " ", help);
  chosen_->get_option(name)->allow_extra_args();
}

Option CommandLine::AddFlag(const std::string& names, bool& value, const std::string& help) {
  return Grouped(chosen_->add_flag(names, value, help));
}

// CLI11's own conversion would read "010" as octal and saturate on overflow.
Option CommandLine::AddCount(const std::string& names, int64_t& count, int64_t least,
                             const std::string& help) {
  const auto store = [names, &count, least](const std::string& text) {
    const std::optional<int64_t> value = ParseInteger(text);
    if (!value || *value < least) {
      Fail<UsageError>("{}: expected a whole number, {} or more, found {}", LongName(names), least,
                       Quoted(text));
    }
    count = *value;
  };
  return Grouped(chosen_->add_option_function<std::string>(names, store, help)).Form("N");
}

Option CommandLine::AddNumber(const std::string& names, double& number, const std::string& form,
                              const std::string& help) {
  const auto store = [names, &number](const std::string& text) {
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error != std::errc() || stop != end || !std::isfinite(number) || number < 0) {
      Fail<UsageError>("{}: expected a number, 0 or more, found {}", LongName(names), Quoted(text));
    }
  };
  return Grouped(chosen_->add_option_function<std::string>(names, store, help)->option_text(form));
}

Option CommandLine::AddOptional(const std::string& names, std::optional<std::string>& value,
                                const std::string& form, const std::string& help) {
  const auto store = [&value](const std::string& given) { value = given; };
  return Grouped(chosen_->add_option_function<std::string>(names, store, help)).Form(form);
}

Option CommandLine::AddRepeated(const std::string& names, std::vector<std::string>& values,
                                const std::string& form, const std::string& help) {
  const auto store = [&values](const std::vector<std::string>& given) {
    values.insert(values.end(), given.begin(), given.end());
  };
  return Grouped(chosen_->add_option_function<std::vector<std::string>>(names, store, help)
                     ->allow_extra_args(false)
                     ->option_text(form));
}

}  // namespace tenon::cli
