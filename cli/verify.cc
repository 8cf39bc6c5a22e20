// tenon verify
#include <algorithm>

#include "commands.h"
#include "error.h"
#include "files.h"
#include "inputs.h"
#include "text.h"
#include "verify/differences.h"
#include "verify/non_finite.h"
#include "verify/report.h"
#include "verify/saved_values.h"

namespace tenon::cli {
namespace verify {
namespace {

struct Flags {
  ModelFlags model;
  InputFlags inputs{.random = true};
  std::optional<std::string> against;
  std::optional<std::string> json_file;
  Names expect;
  Names relative;
  Names absolute;
  bool inner = false;
  bool allow_non_finite = false;
  double memory_mib = 2048;
};

// What JSON, which has no types, must be read as to be compared with `array`.
Target TargetLike(const Array& array) {
  if (array.is_tensor()) return {array.type, array.shape};
  if (array.items.empty()) return {.kind = ValueKind::kSequence, .item = {{ElementType::kFloat32}}};
  return {array.items.front().type, {}, array.kind, {TargetLike(array.items.back())}};
}

class Verification {
 public:
  explicit Verification(const Flags& flags)
      : flags_(flags),
        tolerances_(flags.relative, flags.absolute),
        inputs_(flags.inputs, flags.model.MemoryLimit()),
        sessions_(flags.model, flags.against.value_or("cpu"), flags.memory_mib * (1 << 20)),
        report_{.model = flags.model, .saved = flags.expect} {
    for (NameSet seen; const ArgumentInfo& output : sessions_.model().outputs) {
      if (seen.insert(output.name).second) outputs_.push_back(output.name);
    }
  }

  Outcome Run(bool json) {
    if (flags_.expect.empty()) {
      inputs_.Gather(sessions_.model());
      sessions_.SetInputs(inputs_.values());
      CompareWithReference();
    } else {
      CompareWithSaved(
          SavedValues(flags_.expect, sessions_.model(), graph_, flags_.model.MemoryLimit()));
    }
    if (!flags_.allow_non_finite) ExplainNonFinite();
    // A constant infinity in an output is a mask, and was meant.
    const auto is_fault = [](const Finding& finding) {
      return finding.kind != Finding::Kind::kInfinity || finding.source.empty();
    };
    report_.passed = report_.interruption.empty() &&
                     std::ranges::none_of(report_.findings, is_fault) &&
                     Select(&ValueResult::differs).empty() &&
                     (flags_.allow_non_finite || Outputs(&ValueResult::nan_count).empty());
    if (flags_.json_file) WriteFile(*flags_.json_file, ReportJson(report_, sessions_, inputs_));
    return {(json ? ReportJson : ReportText)(report_, sessions_, inputs_), !report_.passed};
  }

 private:
  void CompareWithReference() {
    Names names = outputs_;
    std::erase_if(names, [&](const std::string& name) { return graph_.IsRandom(name); });
    if (!names.empty()) {
      for (const auto& [name, value, comparison] : search_.Check(names, {})) {
        Record(name, value, comparison);
      }
    }
    Names random = outputs_;
    std::erase_if(random, [&](const std::string& name) { return !graph_.IsRandom(name); });
    if (!random.empty()) {
      for (const auto& [name, value] : sessions_.RunTested(random)) Record(name, value, {});
    }
    const Names differing = Select(&ValueResult::differs);
    if (flags_.inner && !names.empty()) {
      LocateInTested(names, !differing.empty());
    } else if (!differing.empty()) {
      LocateInTested(differing, /*differ=*/true);
    }
  }

  void CompareWithSaved(const SavedValues& saved) {
    report_.ignored = saved.ignored();
    GatherInputs(saved);
    Names inner = graph_.Computed();
    std::erase_if(inner, [&](const std::string& name) {
      return !saved.Has(name) || sessions_.IsOutput(name);
    });
    // The outputs go by themselves, so that they come from the untouched session.
    CompareBatch(outputs_, saved);
    for (std::span<const std::string> rest = inner; !rest.empty();) {
      const auto batch = sessions_.Batch(rest);
      CompareBatch(batch, saved);
      rest = rest.subspan(batch.size());
    }
    if (targets_.empty()) {
      Fail("{}: expected an output or an inner value that is not random, found none",
           Join(flags_.expect));
    }

    // A few values stand for all that differ: the first, and the outputs.
    Names suspects = Outputs(&ValueResult::differs);
    const Names differing = Select(&ValueResult::differs);
    if (differing.empty()) return;
    suspects.push_back(graph_.InOrder({differing.begin(), differing.end()}).front());
    suspects = graph_.InOrder({suspects.begin(), suspects.end()});
    Names faulty;
    for (const auto& [name, value, comparison] : search_.Check(suspects, {})) {
      if (!comparison.agrees()) faulty.push_back(name);
    }
    if (faulty.empty()) return LocateInSaved(suspects, saved);
    LocateInTested(faulty, /*differ=*/true);
  }

  void GatherInputs(const SavedValues& saved) {
    inputs_.Gather(sessions_.model(), [&](const std::string& name, const Target& target) {
      std::optional<Inputs::FromFile> found;
      if (saved.Has(name)) found = {saved.PathOf(name), saved.Load(name, target)};
      return found;
    });
    if (!inputs_.made_up().empty()) {
      Fail("no value for input {}; give -i NAME=FILE, with what the other runtime got",
           Abridged(inputs_.made_up()));
    }
    sessions_.SetInputs(inputs_.values());
  }

  void CompareBatch(std::span<const std::string> names, const SavedValues& saved) {
    const Arrays values = sessions_.RunTested(names);
    for (const std::string& name : names) {
      const Array& value = values.at(name);
      std::optional<Comparison> comparison;
      if (saved.Has(name) && !graph_.DependsOnRandom(name)) {
        const Array expected = saved.Load(name, targets_[name] = TargetLike(value));
        comparison = Compare(value, expected, tolerances_.For(graph_, name, value));
      }
      Record(name, value, comparison);
    }
  }

  void LocateInTested(const Names& targets, bool differ) {
    const Names all = graph_.Computed();
    const NameSet levels[] = {StepBorders(sessions_.nodes()), {all.begin(), all.end()}};
    Search([&] { search_.Locate(targets, levels, differ, report_.findings); });
  }

  // For when the tested session and the reference are at one against the files.
  void LocateInSaved(const Names& targets, const SavedValues& saved) {
    const auto load = [&](std::span<const std::string> names) {
      Arrays arrays;
      for (const std::string& name : names) arrays[name] = saved.Load(name, targets_.at(name));
      return arrays;
    };
    NameSet level;
    for (const auto& [name, target] : targets_) level.insert(name);
    DifferenceSearch search(sessions_, tolerances_, {load, /*is_expected=*/true});
    Search([&] { search.Locate(targets, {&level, 1}, /*differ=*/true, report_.findings); });
    report_.blames_saved = !report_.findings.empty();
  }

  void ExplainNonFinite() {
    Names outputs = Outputs(&ValueResult::nan_count);
    const NonFinite kind = outputs.empty() ? NonFinite::kInfinity : NonFinite::kNan;
    if (outputs.empty()) outputs = Outputs(&ValueResult::infinity_count);
    if (outputs.empty()) return;
    std::vector<Finding> found;
    Search([&] { found = TraceNonFinite(sessions_, outputs, kind); });
    // If the reference has none, it is a difference. That is news for an output that was not saved.
    std::erase_if(outputs, [&](const std::string& name) { return graph_.IsRandom(name); });
    if (found.empty() && report_.findings.empty() && !outputs.empty()) {
      LocateInTested(outputs, /*differ=*/true);
    }
    report_.findings.insert(report_.findings.end(), found.begin(), found.end());
  }

  // A provider may fail on a model that has more outputs. What is known by then is still reported.
  void Search(const std::function<void()>& search) {
    try {
      search();
    } catch (const std::runtime_error& error) {
      report_.interruption = error.what();
    }
  }

  void Record(const std::string& name, const Array& value, std::optional<Comparison> comparison) {
    report_.values.push_back({name, sessions_.IsOutput(name), Json::Heading(name, value),
                              Describe(value), std::move(comparison),
                              TakeCensus(value, NonFinite::kNan).count,
                              TakeCensus(value, NonFinite::kInfinity).count});
  }

  // The names of the recorded values, or just of the outputs, that pass a test.
  using Test = std::function<bool(const ValueResult&)>;
  Names Select(const Test& test) const {
    Names names;
    for (const ValueResult& value : report_.values) {
      if (test(value)) names.push_back(value.name);
    }
    return names;
  }
  Names Outputs(const Test& test) const {
    return Select([&](const ValueResult& value) { return value.is_output && test(value); });
  }

  const Flags& flags_;
  const Tolerances tolerances_;
  Inputs inputs_;
  Sessions sessions_;
  const Dataflow& graph_ = sessions_.graph();
  DifferenceSearch search_{
      sessions_, tolerances_, {[this](auto names) { return sessions_.RunTested(names); }}};
  Names outputs_;
  std::map<std::string, Target> targets_;  // For each saved value that was compared.
  Report report_;
};

}  // namespace
}  // namespace verify

Outcome Verify(CommandLine& line) {
  verify::Flags flags;
  AddSaveJsonFlag(line, flags.json_file);
  AddModelFlags(line, flags.model);
  AddInputFlags(line, flags.inputs);
  line.Group("Comparison");
  line.AddOptional("--against", flags.against, "LIST",
                   "The providers of the reference, which is not optimised\n(default: cpu)");
  const Option expect = line.AddRepeated(
      "-e,--expect", flags.expect, "[NAME=]PATH",
      "Compare with outputs or inner values in a file or a folder,\nwhich may hold the inputs too; "
      "may be repeated");
  line.AddRepeated("--rtol", flags.relative, "[TYPE=]X",
                   "Relative tolerance (default for float32: 1e-3)");
  line.AddRepeated("--atol", flags.absolute, "[TYPE=]X",
                   "Absolute tolerance (default for float32: 1e-6)");
  line.AddFlag("--inner", flags.inner, "Check every node, even if the outputs agree")
      .Excludes(expect);
  line.AddFlag("--allow-non-finite", flags.allow_non_finite,
               "Accept a NaN or an infinity on which both sides agree");
  line.AddNumber("--memory", flags.memory_mib, "MIB",
                 "Hold about this much of inner values at a time (default 2048)");
  line.Footer(
      "Inputs that no file gives are random. The exit code is 1 if it finds something.\n\n"
      "Examples:\n"
      "  tenon verify resnet.onnx image.npy -p openvino\n"
      "  tenon verify bert.onnx inputs.npz --expect from_pytorch.npz\n"
      "  tenon verify model.onnx --expect test_data_set_0");
  line.Parse();
  return verify::Verification(flags).Run(line.json());
}

}  // namespace tenon::cli
