#include "child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <utility>

#include "error.h"

namespace tenon::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kKeptOutputBytes = 4096;

// A frame is its tag, the count of its fields, and each field's size and bytes.
enum Tag : size_t { kMessage, kEnd };  // An end has the message of the exception, if there was one.

struct Frame {
  size_t tag;
  Message fields;
};

std::string Encode(const Frame& frame) {
  std::string bytes;
  const auto append = [&](size_t n) { bytes.append(reinterpret_cast<const char*>(&n), sizeof n); };
  append(frame.tag);
  append(frame.fields.size());
  for (const std::string& field : frame.fields) {
    append(field.size());
    bytes += field;
  }
  return bytes;
}

// Takes the first frame off `bytes`, if all of it is there.
std::optional<Frame> Decode(std::string_view& bytes) {
  std::string_view rest = bytes;
  const auto take = [&](size_t& n) {
    if (rest.size() < sizeof n) return false;
    std::memcpy(&n, rest.data(), sizeof n);
    rest.remove_prefix(sizeof n);
    return true;
  };
  Frame frame{};
  size_t count = 0;
  if (!take(frame.tag) || !take(count)) return std::nullopt;
  for (size_t size = 0; count > 0; --count) {
    if (!take(size) || size > rest.size()) return std::nullopt;
    frame.fields.emplace_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  bytes = rest;
  return frame;
}

// Carries bytes from the child to the parent.
class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_, O_CLOEXEC) != 0) Fail("cannot make a pipe: {}", std::strerror(errno));
    // A standard stream may be closed, and the child would then redirect an end that took its
    // place.
    for (int& end : ends_) close(std::exchange(end, fcntl(end, F_DUPFD_CLOEXEC, 3)));
    fcntl(reader(), F_SETFL, O_NONBLOCK);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    CloseReader();
    CloseWriter();
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void CloseReader() { Close(ends_[0]); }
  void CloseWriter() { Close(ends_[1]); }

  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(writer(), bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) _exit(1);
      if (count > 0) bytes.remove_prefix(count);
    }
  }

  // Appends some of what has come, without waiting, and says whether there was any.
  bool Read(std::string& bytes) {
    char buffer[1 << 16];
    const ssize_t count = reader() < 0 ? -1 : read(reader(), buffer, sizeof buffer);
    if (count > 0) bytes.append(buffer, count);
    if (count == 0) CloseReader();
    return count > 0;
  }

 private:
  static void Close(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  int ends_[2] = {-1, -1};
};

// The child, as the parent sees it. It leads a process group, so that its own children can be
// found.
class Process {
 public:
  explicit Process(pid_t id) : id_(id) { setpgid(id, id); }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (id_ != 0) Stop();
  }

  // Leaves it a zombie, which keeps its id from being used again until Stop().
  bool HasEnded() const {
    siginfo_t info{};
    return waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  }

  // Returns its wait status.
  int Stop() {
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
    id_ = 0;
    return status;
  }

 private:
  pid_t id_;
};

[[noreturn]] void BeChild(const std::function<void(const MessageHandler&)>& work, pid_t parent,
                          const Pipe& results, const Pipe& output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(output.writer(), STDOUT_FILENO);
  dup2(output.writer(), STDERR_FILENO);
  std::setvbuf(stdout, nullptr, _IONBF, 0);

  Frame last{kEnd};
  try {
    work([&](const Message& message) { results.Write(Encode({kMessage, message})); });
  } catch (const std::exception& error) {
    last.fields = {error.what()};
  } catch (...) {
    last.fields = {"an exception of an unknown type"};
  }
  results.Write(Encode(last));
  _exit(0);  // The destructors and exit handlers are the parent's to run.
}

std::string SignalText(int signal) {
  const char* const name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{} ({})", name, sigdescr_np(signal))
                         : fmt::format("signal {}", signal);
}

}  // namespace

ChildEnd RunInChild(const std::function<void(const MessageHandler& send)>& work,
                    const MessageHandler& receive, double limit_seconds) {
  Pipe results;
  Pipe output;
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, which is inherited, there is no wait status.
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t id = fork();
  if (id < 0) Fail("cannot start a process: {}", std::strerror(errno));
  if (id == 0) BeChild(work, parent, results, output);
  Process child(id);
  results.CloseWriter();
  output.CloseWriter();

  std::string pending;
  std::string printed;
  std::optional<Frame> last;
  Clock::time_point heard = Clock::now();
  // Says whether the child sent anything.
  const auto read = [&] {
    const bool any = results.Read(pending);
    output.Read(printed);
    if (printed.size() > kKeptOutputBytes) printed.erase(0, printed.size() - kKeptOutputBytes);
    std::string_view rest = pending;
    while (std::optional<Frame> frame = Decode(rest)) {
      if (frame->tag == kMessage) {
        receive(frame->fields);
      } else {
        last = std::move(frame);
      }
      heard = Clock::now();
    }
    pending.erase(0, pending.size() - rest.size());
    return any;
  };

  bool hung = false;
  while (!last && !hung && !child.HasEnded()) {
    // The end of the pipes does not tell of the child's: its own children may hold them open.
    pollfd pipes[] = {{results.reader(), POLLIN, 0}, {output.reader(), POLLIN, 0}};
    poll(pipes, 2, /*milliseconds*/ results.reader() < 0 ? 1 : 50);
    hung = !read() && limit_seconds > 0 &&
           std::chrono::duration<double>(Clock::now() - heard).count() > limit_seconds;
  }
  const int status = child.Stop();
  while (read()) continue;

  using enum ChildEnd::Kind;
  if (last && last->fields.empty()) return {kFinished, "", printed};
  if (last) return {kThrew, last->fields[0], printed};
  if (hung) return {kHang, fmt::format("hung: no answer in {} s", limit_seconds), printed};
  if (WIFSIGNALED(status))
    return {kSignal, "crashed with " + SignalText(WTERMSIG(status)), printed};
  return {kExit, fmt::format("exited with code {}", WEXITSTATUS(status)), printed};
}

}  // namespace tenon::cli
