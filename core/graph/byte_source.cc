#include "graph/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <system_error>

#include "base/text.h"

namespace tenon::core {
namespace {

Status OpenFailure(int error) {
  if (error == ENOENT || error == ENOTDIR) return Fail(ErrorCode::kNoSuchFile, "no such file");
  return Fail(ErrorCode::kFailed, "cannot be opened: {}", std::generic_category().message(error));
}

Status CheckIsRegular(const struct stat& facts) {
  if (S_ISREG(facts.st_mode)) return {};
  if (S_ISDIR(facts.st_mode)) return Fail(ErrorCode::kNotAModel, "expected a file, found a folder");
  return Fail(ErrorCode::kNotAModel, "expected a regular file, found {}; save it to a file first",
              S_ISFIFO(facts.st_mode) ? "a pipe" : "a device or a socket");
}

uint64_t NanosecondsOf(timespec time) {
  return uint64_t{1'000'000'000} * time.tv_sec + time.tv_nsec;
}

}  // namespace

Result<std::shared_ptr<const ByteSource>> ByteSource::Open(const std::string& path) {
  if (path.find('\0') != std::string::npos) return OpenFailure(ENOENT);
  auto file = std::make_shared<ByteSource>();
  file->path_ = path;
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  file->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  struct stat facts{};
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &facts) != 0) return OpenFailure(errno);
  TENON_CHECK(CheckIsRegular(facts));
  file->size_ = facts.st_size;
  file->modified_ = NanosecondsOf(facts.st_mtim);
  return file;
}

ByteSource::~ByteSource() {
  if (descriptor_ >= 0) close(descriptor_);
}

Status ByteSource::Read(uint64_t offset, size_t length, void* destination) const {
  if (descriptor_ < 0) {
    if (length > 0) std::memcpy(destination, memory_ + offset, length);
    return {};
  }
  for (size_t done = 0; done < length;) {
    const ssize_t count = pread(descriptor_, static_cast<std::byte*>(destination) + done,
                                length - done, static_cast<off_t>(offset + done));
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      const std::string cause =
          count == 0 ? "it has shrunk since it was opened" : std::generic_category().message(errno);
      return Fail(ErrorCode::kFailed, "cannot read \"{}\": {}", Printable(path_), cause);
    }
  }
  // Or else a session could get some weights of one model, and some of the next.
  struct stat facts{};
  if (fstat(descriptor_, &facts) != 0 || NanosecondsOf(facts.st_mtim) == modified_) return {};
  return Fail(ErrorCode::kFailed, "cannot read \"{}\": it has been written to since it was opened",
              Printable(path_));
}

std::string ByteSource::Stamp() const {
  // A write within the same tick of the file system's clock would leave the times as they are.
  constexpr time_t kSettledSeconds = 2;
  struct stat facts{};
  if (descriptor_ < 0 || fstat(descriptor_, &facts) != 0) return "";
  // Programs can set the other times, but not that of the last change. Where even that is in whole
  // seconds, it may be an image's fixed one.
  const timespec changed = facts.st_ctim;
  if (changed.tv_nsec == 0 || changed.tv_sec + kSettledSeconds > std::time(nullptr)) return "";
  return Format("{} {} {} {}.{} {}.{}", facts.st_dev, facts.st_ino, facts.st_size, changed.tv_sec,
                changed.tv_nsec, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

}  // namespace tenon::core
