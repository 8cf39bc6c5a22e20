#include "doctor/self_test.h"

#include "child.h"
#include "compare.h"
#include "doctor/samples.h"
#include "error.h"
#include "runtime.h"

namespace tenon::cli {
namespace {

// Admits a device that computes in 16 bits. Accuracy is for `tenon check-provider` to judge.
constexpr Tolerance kProviderTolerance{.relative = 2e-2, .absolute = 1e-4};
constexpr Tolerance kCpuTolerance{.relative = 1e-5, .absolute = 1e-7};

Session Load(const Env& env, const Sample& sample, const std::string& providers) {
  SessionOptions options;
  options.AppendProviders(providers + ":fallback=false");
  return {env, std::as_bytes(std::span(sample.model)), options};
}

Array RunOnce(const Session& session, const Sample& sample) {
  const NamedValue inputs[] = {{"x", ToValue(sample.input)}};
  return ToArray(session.Run(inputs)[0]);
}

// Returns the result and its detail.
Message Try(const Env& env, const Sample& sample, const std::string& name,
            const std::string& options) {
  const bool is_cpu = name == "cpu";
  const Array expected = is_cpu ? sample.answer : RunOnce(Load(env, sample, "cpu"), sample);
  bool loaded = false;
  try {
    const Session session = Load(env, sample, name + options);
    loaded = true;
    const Comparison comparison =
        Compare(RunOnce(session, sample), expected, is_cpu ? kCpuTolerance : kProviderTolerance);
    if (comparison.agrees()) return {"passed", ""};
    return {"failed", "wrong answer: " + comparison.Text()};
  } catch (const Error& error) {
    return {!loaded && error.code() == ORT_NOT_IMPLEMENTED ? "refused" : "failed", error.what()};
  }
}

}  // namespace

std::vector<std::string> SelfTest::Having(std::string_view result) const {
  std::vector<std::string> operators;
  for (const Case& tried : cases) {
    if (tried.result == result) operators.push_back(tried.op_type);
  }
  return operators;
}

SelfTest RunSelfTest(const Probe& provider, const std::string& options, const Probe& cpu,
                     double timeout) {
  const std::vector<Sample> samples = MakeSamples();
  const auto work = [&](const MessageHandler& send) {
    IgnoreSessionVariables();
    const Env env;
    RegisterPluginFile(cpu.path);
    RegisterPluginFile(provider.path);
    for (const Sample& sample : samples) send(Try(env, sample, provider.name, options));
  };
  SelfTest test;
  const auto add = [&](const Message& message) {
    if (test.cases.size() == samples.size()) test.cases.pop_back();  // It died after the last.
    test.cases.push_back({samples[test.cases.size()].op_type, message[0], message[1]});
  };
  const ChildEnd end = RunInChild(work, add, timeout);
  test.died = !end.finished() && end.kind != ChildEnd::Kind::kThrew;
  if (!end.finished()) add({"failed", (test.died ? "it " : "") + end.description});
  test.output = end.output;
  return test;
}

}  // namespace tenon::cli
