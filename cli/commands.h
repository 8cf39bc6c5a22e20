// The subcommands. Each declares its options, has them parsed, and does its work or throws.
#pragma once

#include "command_line.h"

namespace tenon::cli {

Outcome Run(CommandLine& line);
Outcome Bench(CommandLine& line);
Outcome Verify(CommandLine& line);
Outcome Inspect(CommandLine& line);
Outcome Explain(CommandLine& line);
Outcome Exec(CommandLine& line);
Outcome Operators(CommandLine& line);
Outcome Doctor(CommandLine& line);
Outcome Providers(CommandLine& line);
Outcome CheckProvider(CommandLine& line);

}  // namespace tenon::cli
