#include "base/replacement_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <system_error>

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

std::string NewDraftPath(const std::string& path) {
  static std::atomic<uint64_t> draft_count = 0;
  return Format("{}.{}-{}.part", path, getpid(), draft_count++);
}

}  // namespace

Result<ReplacementFile> ReplacementFile::Create(const std::string& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    return InvalidArgument("cannot write \"{}\": it is a folder, a pipe or a device", path);
  }
  ReplacementFile file;
  file.path_ = path;
  // A file without a name leaves nothing behind if the process is killed. Not every system has
  // them.
  if (access("/proc/self/fd", X_OK) == 0) {
    const fs::path folder = (fs::path(".") / path).parent_path();
    file.descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
  while (file.descriptor_ < 0) {
    std::string draft = NewDraftPath(path);
    file.descriptor_ = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file.descriptor_ < 0 && errno != EEXIST) return file.Failure();
    if (file.descriptor_ >= 0) file.draft_path_ = std::move(draft);
  }
  return file;
}

ReplacementFile::ReplacementFile(ReplacementFile&& other) noexcept
    : path_(std::move(other.path_)),
      draft_path_(std::exchange(other.draft_path_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_(other.size_) {}

ReplacementFile::~ReplacementFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

Status ReplacementFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure();
    bytes.remove_prefix(written);
    size_ += written;
  }
  return {};
}

Status ReplacementFile::Commit() {
  if (fsync(descriptor_) != 0) return Failure();
  while (draft_path_.empty()) {
    std::string draft = NewDraftPath(path_);
    if (LinkAs(draft)) {
      draft_path_ = std::move(draft);
    } else if (errno != EEXIST) {
      return Failure();
    }
  }
  if (std::rename(draft_path_.c_str(), path_.c_str()) != 0) return Failure();
  draft_path_.clear();
  return {};
}

bool ReplacementFile::CommitIfAbsent() const { return LinkAs(path_); }

bool ReplacementFile::LinkAs(const std::string& path) const {
  const std::string own =
      draft_path_.empty() ? Format("/proc/self/fd/{}", descriptor_) : draft_path_;
  return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

Status ReplacementFile::Failure() const {
  const int error = errno;
  return Fail(error == ENOENT ? ErrorCode::kNoSuchFile : ErrorCode::kFailed,
              "cannot write \"{}\": {}", path_, std::generic_category().message(error));
}

}  // namespace tenon::core
