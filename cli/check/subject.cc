#include "check/subject.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "check/protobuf.h"
#include "child.h"
#include "error.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli::check {
namespace {

Session OpenOn(const std::string& request, int64_t threads, const Exercise& exercise,
               bool optimize) {
  SessionOptions options;
  options.AppendProviders(request);
  options.SetThreadCount(static_cast<int>(std::min<int64_t>(threads, INT_MAX)));
  if (!optimize) options.SetOptimizationLevel(ORT_DISABLE_ALL);
  options.AddConfigEntry("session.model_external_initializers_file_folder_path", exercise.folder);
  return {SharedEnv(), std::as_bytes(std::span(exercise.model)), options};
}

// How much of a session's work is the provider's.
struct Share {
  bool any = false;
  std::string refusal;  // Of the first node that went to another.
};

Share ShareOf(const Subject& subject, const Session& session) {
  Share share;
  for (const NodeReport& node : session.Explain()) {
    if (node.fate != "provider") continue;
    if (node.provider == subject.name) {
      share.any = true;
    } else if (share.refusal.empty()) {
      share.refusal = fmt::format("{}: {}", node.op_type, node.refusals.at(0).reason);
    }
  }
  return share;
}

// For a model that does not load, the runtime has only a message to tell the two apart: a node that
// nobody took, and one that a provider took and then could not compile.
bool NobodyTook(const Error& error) {
  return error.code() == ORT_NOT_IMPLEMENTED &&
         std::string_view(error.what()).find("no provider can run") != std::string_view::npos;
}

// The provider's share is judged without optimisation, which would fold nodes on the CPU. Whatever
// it takes must be right, even where the CPU does the rest.
void Attempt(const Subject& subject, const Exercise& exercise) {
  std::optional<Session> plain;
  try {
    plain = subject.Open(exercise, /*optimize=*/false);
  } catch (const Error& error) {
    Conclude(NobodyTook(error) ? Grade::kRefused : Grade::kFailed, error.what());
  }
  const Share share = ShareOf(subject, *plain);
  if (share.any) {
    ExpectRight(*plain, exercise);
    plain.reset();
    During("with optimisation", [&] { ExpectRight(subject.Open(exercise), exercise); });
  }
  if (!share.refusal.empty()) Conclude(Grade::kRefused, share.refusal);
  if (!share.any) Conclude(Grade::kSkipped, "it leaves no node for a provider");
}

bool DrawsRandomNumbers(const Case& source) {
  return std::ranges::any_of(source.operators, [](const std::string& op) {
    return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial";
  });
}

// A reference that cannot even load the model is no excuse for a provider that can.
bool ReferenceMissesToo(const Subject& subject, const Exercise& exercise, const Verdict& miss) {
  std::optional<Session> session;
  const Verdict loading = Judge([&] { session = subject.OpenReference(exercise); });
  if (!session) return loading.detail == miss.detail;
  return Judge([&] { ExpectRight(*session, exercise); }).grade == miss.grade;
}

}  // namespace

const Env& SharedEnv() {
  static const Env env;
  return env;
}

void Subject::Identify(double limit_seconds) {
  const auto ask = [&](const MessageHandler& send) {
    RegisterPlugins(plugins);
    // A session checks the name and the options, with the runtime's own advice.
    const std::vector<std::string> providers = Open({.model = EmptyModel()}).providers();
    const std::string& found = providers.at(0);
    if (providers.size() > 1 && (providers.size() > 2 || providers[1] != kReference)) {
      Fail("expected one provider, found {}", Join(providers));
    }
    for (const PluginFile& file : ListPluginFiles()) {
      if (file.name != found || file.shadowed) continue;
      const PluginReport plugin = ReportPlugin(file.path);
      Message answer{found, plugin.version, file.path};
      answer.insert(answer.end(), plugin.devices.begin(), plugin.devices.end());
      send(answer);
    }
  };
  const auto take = [&](const Message& answer) {
    name = answer[0];
    version = answer[1];
    path = answer[2];
    devices.assign(answer.begin() + 3, answer.end());
  };
  const ChildEnd end = RunInChild(ask, take, limit_seconds);
  if (end.kind == ChildEnd::Kind::kThrew) Fail("{}", end.description);
  if (!end.finished()) {
    Fail("provider {} {} before any case; 'tenon doctor' tells more", Quoted(request),
         end.description);
  }
}

Exercise Subject::Read(const Case& source) const {
  Exercise exercise = ReadCase(source);
  exercise.tolerance.relative = std::max(exercise.tolerance.relative, least_tolerance.relative);
  exercise.tolerance.absolute = std::max(exercise.tolerance.absolute, least_tolerance.absolute);
  return exercise;
}

Session Subject::Open(const Exercise& exercise, bool optimize) const {
  return OpenOn(request, threads, exercise, optimize);
}

Session Subject::OpenOwn(const Exercise& exercise) const {
  try {
    Session session = Open(exercise);
    const Share share = ShareOf(*this, session);
    if (share.any) return session;
    if (!share.refusal.empty()) Conclude(Grade::kRefused, share.refusal);
  } catch (const Error& error) {
    Conclude(NobodyTook(error) ? Grade::kRefused : Grade::kFailed, error.what());
  }
  Conclude(Grade::kSkipped, "optimisation leaves no node for a provider");
}

Session Subject::OpenReference(const Exercise& exercise) const {
  return OpenOn(kReference, /*threads=*/1, exercise, /*optimize=*/false);
}

Verdict JudgeCase(const Subject& subject, const Case& source) {
  const Exercise exercise = subject.Read(source);
  Verdict verdict = Judge([&] { Attempt(subject, exercise); });
  if (verdict.grade == Grade::kRefused && !exercise.weights.empty()) {
    const Verdict second = Judge([&] {
      During("with constant weights", [&] { Attempt(subject, exercise.WithConstantWeights()); });
    });
    if (second.grade == Grade::kPassed) {
      verdict = {Grade::kPassed, "only with constant weights", /*needs_constants=*/true};
    } else if (IsFailure(second.grade)) {
      verdict = second;
    }
  }
  const bool answered = verdict.grade == Grade::kPassed || verdict.grade == Grade::kWrong;
  if (answered && DrawsRandomNumbers(source)) {
    return {Grade::kSkipped, "it ran, but no specification defines its random numbers"};
  }
  // The reference cannot excuse itself, but for the random mask of a Dropout that trains.
  const bool may_be_excused = subject.name != kReference || source.Has("Dropout");
  if (IsFailure(verdict.grade) && may_be_excused &&
      ReferenceMissesToo(subject, exercise, verdict)) {
    return {Grade::kSkipped, fmt::format("{} misses it too: {}", kReference, verdict.detail)};
  }
  return verdict;
}

std::vector<NamedValue> ToValues(const Feeds& feeds) {
  std::vector<NamedValue> values;
  for (const auto& [name, array] : feeds) {
    // An optional input is empty by being left out.
    if (array.kind != ValueKind::kOptional) values.push_back({name, ToValue(array)});
  }
  return values;
}

std::vector<NamedArray> ToArrays(const Session& session, std::span<const Value> outputs) {
  std::vector<NamedArray> arrays;
  for (const Value& output : outputs) {
    arrays.push_back({session.info().outputs[arrays.size()].name, ToArray(output)});
  }
  return arrays;
}

std::vector<NamedArray> Evaluate(const Session& session, const Feeds& feeds) {
  const std::vector<NamedValue> inputs = ToValues(feeds);
  return ToArrays(session, session.Run(inputs));
}

void ExpectClose(std::span<const NamedArray> actual, std::span<const NamedArray> expected,
                 const Tolerance& tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const Comparison comparison = Compare(actual[i].array, expected[i].array, tolerance);
    if (comparison.agrees()) continue;
    Conclude(Grade::kWrong, fmt::format("output \"{}\": {}", expected[i].name, comparison.Text()));
  }
}

void ExpectRight(const Session& session, const Exercise& exercise) {
  for (const DataSet& data : exercise.data_sets) {
    ExpectClose(Evaluate(session, data.inputs), data.outputs, exercise.tolerance);
  }
}

}  // namespace tenon::cli::check
