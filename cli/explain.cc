// tenon explain
#include <cstdlib>

#include "commands.h"
#include "error.h"
#include "explain/report.h"
#include "files.h"
#include "inputs.h"
#include "runtime.h"
#include "text.h"
#include "timing.h"

namespace tenon::cli {
namespace {

struct ExplainFlags {
  ModelFlags model;
  InputFlags inputs{.random = true};
  TimingFlags timing;
  bool no_run = false;
  bool all_nodes = false;
  std::optional<std::string> html;
  std::optional<std::string> json_file;
};

// The providers that were asked for without their `fallback` options; empty if they had none.
std::optional<std::string> AllowingFallback(const ModelFlags& flags) {
  const char* const variable = std::getenv("TENON_PROVIDERS");
  const std::string asked = flags.providers.value_or(variable != nullptr ? variable : "");
  std::vector<std::string> entries = Split(asked, ",");
  size_t removed = 0;
  for (std::string& entry : entries) {
    std::vector<std::string> options = Split(entry, ":");
    removed += std::erase_if(options, [](std::string option) {
      std::erase(option, ' ');
      return option.starts_with("fallback=");
    });
    entry = Join(options, ":");
  }
  return removed > 0 ? std::optional(Join(entries, ",")) : std::nullopt;
}

// If only a ban on fallback stops the session, this sets `error` and makes one without the ban:
// that one knows every refusal, and where each refused node would go.
Session OpenOrFallBack(ModelFlags flags, std::optional<std::string>& error) {
  const std::optional<std::string> relaxed = AllowingFallback(flags);
  try {
    return OpenSession(flags);
  } catch (const Error& failure) {
    if (!relaxed || failure.code() != ORT_NOT_IMPLEMENTED) throw;
    error = failure.what();
  }
  flags.providers = relaxed;
  flags.plugins.clear();  // They are registered by now.
  try {
    return OpenSession(flags);
  } catch (const Error&) {
    Fail("{}", *error);
  }
}

// Without a result, `reason` says why. Faults in the user's own input options are thrown.
std::optional<Timing> Measure(const ExplainFlags& flags, const Session& session, Inputs& inputs,
                              std::string& reason) {
  if (flags.no_run) {
    reason = "the model was not run (--no-run)";
    return std::nullopt;
  }
  const InputFlags& given = flags.inputs;
  try {
    inputs.Gather(session.info());
  } catch (const std::runtime_error& failure) {
    if (given.files.size() + given.dims.size() + given.shapes.size() + given.ranges.size() > 0) {
      throw;
    }
    reason = failure.what();
    return std::nullopt;
  }
  try {
    session.Run(inputs.values());
    for (int64_t i = 0; i < flags.timing.warmup; ++i) session.Run(inputs.values());
    const Samples latency = TimeRuns(session, {inputs.values()}, flags.timing);
    StepTimes steps = TimeSteps(session, inputs.values(), latency);
    return Timing{inputs.ToJson(),        inputs.Section(), latency.count(),
                  latency.Percentile(50), steps.runs,       std::move(steps.medians)};
  } catch (const Error& failure) {
    reason = fmt::format("the run failed: {}; give inputs with -i, --dim, --shape or --range",
                         failure.what());
    return std::nullopt;
  }
}

Outcome ExplainModel(const ExplainFlags& flags, bool json) {
  Inputs inputs(flags.inputs, flags.model.MemoryLimit());
  std::optional<std::string> error;
  const Session session = OpenOrFallBack(flags.model, error);
  std::string untimed_reason;
  Report report(flags.model.path, session, Measure(flags, session, inputs, untimed_reason));
  report.untimed_reason = untimed_reason;
  report.error = error;

  if (flags.html) WriteFile(*flags.html, ReportPage(ReportJson(report)));
  if (flags.json_file) WriteFile(*flags.json_file, ReportJson(report).Line());
  if (json) return {ReportJson(report).Line(), error.has_value()};
  const std::string note = flags.html ? fmt::format("\nWrote {}\n", Printable(*flags.html)) : "";
  return {ReportText(report, flags.all_nodes) + note, error.has_value()};
}

}  // namespace

Outcome Explain(CommandLine& line) {
  ExplainFlags flags;
  line.AddFlag("--nodes", flags.all_nodes, "List every node, and shorten no list");
  line.AddOptional("--html", flags.html, "FILE", "Also write a page with a picture of the graph");
  AddSaveJsonFlag(line, flags.json_file);
  AddModelFlags(line, flags.model);
  AddInputFlags(line, flags.inputs);
  AddTimingFlags(line, flags.timing);
  line.AddFlag("--no-run", flags.no_run, "Do not run the model, and give no times");
  line.Footer(
      "Inputs that no file gives are random.\n\n"
      "Examples:\n"
      "  tenon explain resnet.onnx -p openvino\n"
      "  tenon explain bert.onnx --dim length=128 --html bert.html");
  line.Parse();
  return ExplainModel(flags, line.json());
}

}  // namespace tenon::cli
