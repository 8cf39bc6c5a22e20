// Tensor files on disk: which format a path means, and saving without half-written results.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "array.h"
#include "formats/formats.h"

namespace tenon::cli {

// A file, read whole. It may be a pipe.
class TensorFile {
 public:
  // What is compressed in it may inflate to `memory_limit` bytes.
  TensorFile(std::string path, uint64_t memory_limit);

  const std::string& path() const { return path_; }
  // The tensors that `select` asks for.
  std::vector<NamedArray> Decode(const Selector& select) const;

 private:
  std::string path_;
  uint64_t memory_limit_;
  std::string bytes_;
};

bool Exists(const std::string& path);
bool IsFolder(const std::string& path);
// The paths of what it holds, sorted.
std::vector<std::string> ListFolder(const std::string& path);

// The name, escaped to serve as a file's stem. Different names stay different.
std::string StemFor(std::string_view name);

// Replaces the file whole or not at all.
void WriteFile(const std::string& path, std::string_view bytes);

// Fails if the path names no format, or one that cannot hold that many tensors.
void CheckSavePath(const std::string& path, size_t count);

// Returns the paths of the files written. Each replaces its predecessor whole or not at all.
std::vector<std::string> Save(const std::string& path, std::span<const NamedArray> arrays);

}  // namespace tenon::cli
