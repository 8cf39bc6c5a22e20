// The provider under test, and its sessions. Only a child process may open them.
#pragma once

#include <tenon/tenon.hpp>

#include <span>
#include <string>
#include <vector>

#include "check/cases.h"
#include "check/verdict.h"

namespace tenon::cli::check {

inline constexpr const char* kReference = "cpu";

const Env& SharedEnv();

struct Subject {
  std::string request;               // NAME[:KEY=VALUE...]
  std::vector<std::string> plugins;  // Files to register.
  int64_t threads = 2;
  Tolerance least_tolerance;

  // These come from Identify().
  std::string name;
  std::string version;
  std::string path;
  std::vector<std::string> devices;

  // Asks in a child process. Fails if the provider cannot be used.
  void Identify(double limit_seconds);

  Exercise Read(const Case& source) const;

  // A session in which the CPU provider gets what this one refuses.
  Session Open(const Exercise& exercise, bool optimize = true) const;
  // The same, but the check is skipped unless the provider has a share in it.
  Session OpenOwn(const Exercise& exercise) const;
  Session OpenReference(const Exercise& exercise) const;
};

// Runs a case with and without optimisation, and if need be with constant weights.
Verdict JudgeCase(const Subject& subject, const Case& source);

std::vector<NamedValue> ToValues(const Feeds& feeds);
// Names a session's results.
std::vector<NamedArray> ToArrays(const Session& session, std::span<const Value> outputs);
std::vector<NamedArray> Evaluate(const Session& session, const Feeds& feeds);

// These conclude that the provider is wrong, unless the outputs agree.
void ExpectClose(std::span<const NamedArray> actual, std::span<const NamedArray> expected,
                 const Tolerance& tolerance);
void ExpectRight(const Session& session, const Exercise& exercise);

}  // namespace tenon::cli::check
