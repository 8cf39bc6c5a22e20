// Small questions to the file system. None fails.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

std::string FolderOf(const std::string& path);
std::string FileNameOf(const std::string& path);
// With links resolved. Empty if there is no such file.
std::string RealPath(const std::string& path);
// Whether it is a regular file, or a link to one.
bool IsFile(const std::string& path);

// The paths that match a shell's pattern, sorted. Broken links are among them.
std::vector<std::string> Glob(const std::string& pattern);
// A pattern that matches only this text.
std::string Literally(std::string_view text);

}  // namespace tenon::cli
