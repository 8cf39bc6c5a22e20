#include "base/trace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"

namespace tenon::core {
namespace {

constexpr std::string_view kEnd = "\n]\n";
constexpr std::string_view kEmpty = "[\n]\n";
constexpr int kOpenFlags = O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

// Processes agree through advisory locks on two bytes of the file.
constexpr off_t kInUseByte = 0;  // Shared by all that have it open. A forked child inherits it.
constexpr off_t kTurnByte = 1;   // Held by the process that is writing.

bool SetLock(int descriptor, int command, short type, off_t byte) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  int result = 0;
  do {
    result = fcntl(descriptor, command, &lock);
  } while (result != 0 && errno == EINTR);
  return result == 0;
}

Mutex& ThreadTurn() {
  static Mutex& mutex = *new Mutex;  // Still there while the process exits.
  return mutex;
}

// Keeps other threads and processes from writing. A file system without locks is used without them.
class Turn {
 public:
  explicit Turn(int descriptor) : descriptor_(descriptor) {
    SetLock(descriptor_, F_SETLKW, F_WRLCK, kTurnByte);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { SetLock(descriptor_, F_SETLK, F_UNLCK, kTurnByte); }

 private:
  std::lock_guard<Mutex> thread_lock_{ThreadTurn()};
  int descriptor_;
};

Status CannotWrite(const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  return InvalidArgument("cannot write {}: {}", path, cause);
}

bool WriteAt(int descriptor, std::string_view bytes, off_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

}  // namespace

Result<std::shared_ptr<TraceFile>> TraceFile::Open(const std::string& path) {
  return Start(path, open(path.c_str(), kOpenFlags, DEFFILEMODE));
}

Result<std::shared_ptr<TraceFile>> TraceFile::Create(const std::string& stem) {
  for (int number = 1;; ++number) {
    const std::string path = number == 1 ? stem + ".json" : Format("{}_{}.json", stem, number);
    const int descriptor = open(path.c_str(), kOpenFlags | O_EXCL, DEFFILEMODE);
    if (descriptor >= 0 || errno != EEXIST) return Start(path, descriptor);
  }
}

Result<std::shared_ptr<TraceFile>> TraceFile::Start(const std::string& path, int descriptor) {
  if (descriptor < 0) return CannotWrite(path);
  std::shared_ptr<TraceFile> file(new TraceFile(path, descriptor));
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return InvalidArgument("cannot write {}: expected a regular file", path);
  }
  const Turn turn(descriptor);
  const bool is_in_use = !SetLock(descriptor, F_OFD_SETLK, F_WRLCK, kInUseByte) && errno == EAGAIN;
  SetLock(descriptor, F_OFD_SETLK, F_RDLCK, kInUseByte);
  if (!is_in_use && (ftruncate(descriptor, 0) != 0 || !WriteAt(descriptor, kEmpty, 0))) {
    return CannotWrite(path);
  }
  return file;
}

TraceFile::~TraceFile() { close(descriptor_); }

void TraceFile::Append(std::string_view events) {
  if (events.empty()) return;
  Status status;
  if (const Turn turn(descriptor_); !stopped_) {
    status = Write(events);
    stopped_ = !status.ok();
  }
  if (!status.ok()) Log(TENON_LOG_WARNING, "profile", status.message() + "; the trace ends here");
}

void TraceFile::Stop() {
  const std::lock_guard lock(ThreadTurn());
  stopped_ = true;
}

// The events go over the closing bracket, and bring a new one.
Status TraceFile::Write(std::string_view events) const {
  const off_t size = lseek(descriptor_, 0, SEEK_END);
  if (size + std::ssize(events) > kMaxBytes) {
    return InvalidArgument("{} has reached its limit of {} MiB", path_, kMaxBytes >> 20);
  }
  // Someone may have emptied the file, to start afresh.
  const bool is_first = size <= std::ssize(kEmpty);
  const off_t offset = is_first ? 0 : size - std::ssize(kEnd);
  std::string bytes = std::string(events).append(kEnd);
  if (is_first) bytes[0] = '[';
  if (WriteAt(descriptor_, bytes, offset)) return {};
  Status failure = CannotWrite(path_);
  if (ftruncate(descriptor_, size) == 0) WriteAt(descriptor_, is_first ? kEmpty : kEnd, offset);
  return failure;
}

}  // namespace tenon::core
