// What a user can do about a plugin that fails. All that Tenon knows of vendors' products is here.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "doctor/libraries.h"
#include "doctor/self_test.h"
#include "probe.h"

namespace tenon::cli {

// Both give at least one.
std::vector<std::string> FixesForUnavailable(const Probe& plugin,
                                             std::span<const LibraryFault> libraries);
std::vector<std::string> FixesForSelfTest(const Probe& plugin, const SelfTest& test);

// For a provider that works. Its devices' descriptions may note, after semicolons, what it lacks.
std::vector<std::string> FixesForNotes(const Probe& plugin);

}  // namespace tenon::cli
