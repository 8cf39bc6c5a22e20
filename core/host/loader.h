// Turns a file or an entry point into a plugin's table, or into the reason why it is none.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/result.h>

#include <string>

namespace tenon::core {

// Finds what would make loading a shared library crash, or fail with a misleading message.
Status CheckLibraryFile(const std::string& path);

// Calls the entry point and checks the table, so that its users need not.
Result<const TenonPlugin*> EnterPlugin(TenonEntryPoint* entry);

// `path` is absolute. A library whose entry point was called is never unloaded, and once that
// has succeeded it is not called again. A new file at an old path is a new library. Calls must not
// overlap.
Result<const TenonPlugin*> LoadPlugin(const std::string& path);

// The folder of the file that holds the core, with links resolved.
std::string CoreFolder();

}  // namespace tenon::core
