// Asks each plugin about itself in a process of its own, so that none can harm another.
#pragma once

#include <tenon/tenon.hpp>

#include <span>
#include <string>
#include <vector>

#include "command_line.h"
#include "json.h"
#include "text.h"

namespace tenon::cli {

struct ProbeFlags {
  std::vector<std::string> plugins;  // Files that come before those found.
  double timeout = 30;               // Seconds for each call into a plugin.
};

void AddProbeFlags(CommandLine& line, ProbeFlags& flags);

struct Probe : PluginReport {
  bool died = false;                  // It crashed, exited or hung: `reason` says which, and where.
  std::string output;                 // The end of what it printed.
  std::vector<std::string> shadowed;  // Other files of its kind and name, which are never used.

  // Its facts, to which a subcommand may add.
  Json::Members ToJson() const;
  Table ToTable(bool with_options) const;
};

// In order of precedence. If there are `names`, other plugins in the folders are left out.
std::vector<Probe> ProbePlugins(const ProbeFlags& flags, std::span<const std::string> names = {});

// For a child: removes the variables that would change its sessions or make it write files.
void IgnoreSessionVariables();

}  // namespace tenon::cli
