// A file that appears whole, or not at all.
#pragma once

#include <tenon/plugin/result.h>

#include <string>
#include <string_view>

namespace tenon::core {

// Is written beside its path, and takes that over in Commit. Whoever has the old file open goes on
// reading that. Failures name the path.
class ReplacementFile {
 public:
  static Result<ReplacementFile> Create(const std::string& path);
  ReplacementFile(ReplacementFile&& other) noexcept;
  ~ReplacementFile();

  uint64_t size() const { return size_; }
  Status Append(std::string_view bytes);
  Status Commit();
  // Says whether the path was free, and is now the file's. It does not wait for the disk, so after
  // a power cut the content may be wrong.
  bool CommitIfAbsent() const;

 private:
  ReplacementFile() = default;
  bool LinkAs(const std::string& path) const;
  Status Failure() const;

  std::string path_;
  std::string draft_path_;  // Empty unless the draft has a name, which is to be removed.
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace tenon::core
