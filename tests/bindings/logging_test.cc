// Which logger hears a message, at which level, and under which id.
#include <gtest/gtest.h>
#include <tenon/tenon.hpp>

namespace tenon {
namespace {

const OrtApi& ort = OrtTable();

struct Logger {
  static void Hear(void* self, OrtLoggingLevel, const char*, const char* id, const char*,
                   const char* message) {
    static_cast<Logger*>(self)->text += std::string(id) + ": " + message + "\n";
  }
  std::string Take() { return std::exchange(text, {}); }

  std::string text;
};

// The environment shows warnings and above.
class Logging : public testing::Test {
 protected:
  void TearDown() override { ort.ReleaseEnv(first_); }

  Session Load() const { return {env_, DIGITS_MODEL, options}; }

  // A run with a tag says so, at the info level.
  static void RunAt(const Session& session, int level) {
    const RunOptions run;
    ThrowOnError(ort.RunOptionsSetRunTag(run.get(), "tag"));
    ThrowOnError(ort.RunOptionsSetRunLogSeverityLevel(run.get(), level));
    const float blank[64] = {};
    const Value pixels = Value::Borrow(std::span(blank), {1, 1, 8, 8});
    const char* const names[] = {"pixels", "probabilities"};
    const OrtValue* const input = pixels.get();
    OrtValue* output = nullptr;
    ThrowOnError(ort.Run(session.get(), run.get(), names, &input, 1, names + 1, 1, &output));
    ort.ReleaseValue(output);
  }

  Logger of_env;
  SessionOptions options;

 private:
  OrtEnv* const first_ = detail::Get<OrtEnv*>(ort.CreateEnvWithCustomLogger, Logger::Hear, &of_env,
                                              ORT_LOGGING_LEVEL_WARNING, "env");
  const Env env_;
};

TEST_F(Logging, ASessionHasItsOwnLevelAndId) {
  const Session quiet = Load();
  EXPECT_EQ(of_env.Take(), "");
  ThrowOnError(ort.SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_INFO));
  ThrowOnError(ort.SetSessionLogId(options.get(), "mine"));
  const Session loud = Load();
  EXPECT_TRUE(of_env.Take().starts_with("mine: " DIGITS_MODEL ": cpu took"));
  RunAt(loud, -1);
  RunAt(quiet, -1);
  EXPECT_EQ(of_env.Take(), "mine: starting run \"tag\"\n");
  RunAt(loud, ORT_LOGGING_LEVEL_ERROR);
  RunAt(quiet, ORT_LOGGING_LEVEL_INFO);
  EXPECT_EQ(of_env.Take(), "env: starting run \"tag\"\n");
}

TEST_F(Logging, ASessionCanBeQuieterThanTheEnvironment) {
  ThrowOnError(ort.AddSessionConfigEntry(options.get(), "first", "1"));
  Load();
  EXPECT_NE(of_env.Take().find("\"first\""), std::string::npos);
  ThrowOnError(ort.AddSessionConfigEntry(options.get(), "second", "1"));
  ThrowOnError(ort.SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_ERROR));
  Load();
  EXPECT_EQ(of_env.Take(), "");
}

TEST_F(Logging, ASessionsLoggerOutlivesItsOptionsAndHearsNoOtherSession) {
  const Session other = Load();
  Logger own;
  ThrowOnError(ort.SetUserLoggingFunction(options.get(), Logger::Hear, &own));
  const Session session = Load();
  options = SessionOptions();
  RunAt(session, ORT_LOGGING_LEVEL_INFO);
  RunAt(other, ORT_LOGGING_LEVEL_INFO);
  EXPECT_EQ(own.Take(), ": starting run \"tag\"\n");
  EXPECT_EQ(of_env.Take(), "env: starting run \"tag\"\n");
}

TEST_F(Logging, LevelsAreCheckedAndReadBack) {
  const RunOptions run;
  EXPECT_EQ(detail::Get<int>(ort.RunOptionsGetRunLogSeverityLevel, run.get()), -1);
  ThrowOnError(ort.RunOptionsSetRunLogSeverityLevel(run.get(), 3));
  ThrowOnError(ort.RunOptionsSetRunLogVerbosityLevel(run.get(), 2));
  EXPECT_THROW(ThrowOnError(ort.RunOptionsSetRunLogSeverityLevel(run.get(), 5)), Error);
  EXPECT_EQ(detail::Get<int>(ort.RunOptionsGetRunLogSeverityLevel, run.get()), 3);
  EXPECT_EQ(detail::Get<int>(ort.RunOptionsGetRunLogVerbosityLevel, run.get()), 2);
  EXPECT_THROW(ThrowOnError(ort.SetSessionLogSeverityLevel(options.get(), -2)), Error);
  EXPECT_THROW(ThrowOnError(ort.SetSessionLogVerbosityLevel(nullptr, 1)), Error);
  EXPECT_THROW(ThrowOnError(ort.SetUserLoggingFunction(options.get(), nullptr, nullptr)), Error);
}

}  // namespace
}  // namespace tenon
