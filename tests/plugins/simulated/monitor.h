// What a test sees of one instance of the provider, and how it makes a call fail.
#pragma once

#include <fcntl.h>
#include <tenon/plugin/host.h>
#include <unistd.h>

#include <atomic>
#include <string>

namespace tenon::simulated {

// Any thread may call. It takes no lock, which would hide the host's races from ThreadSanitizer.
class Monitor {
 public:
  // Appends to the file `log`, if one is named. Call number `fail_at` of the kind `fail` fails.
  Monitor(const std::string& log, std::string fail, int64_t fail_at)
      : file_(log.empty() ? -1
                          : open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)),
        fail_(std::move(fail)),
        calls_until_failure_(fail_at) {}
  Monitor(const Monitor&) = delete;
  ~Monitor() {
    if (has_log()) close(file_);
  }

  bool has_log() const { return file_ >= 0; }

  // Writes one line, whose first word is `kind`.
  void Note(std::string_view kind, std::string_view detail = "") const {
    if (!has_log()) return;
    const std::string line = Format("{} {}\n", kind, detail);
    [[maybe_unused]] const ssize_t written = write(file_, line.data(), line.size());
  }

  // Notes a call, or fails it if its turn has come.
  Status Call(std::string_view kind, std::string_view detail = "") {
    if (kind == fail_ && calls_until_failure_.fetch_sub(1, std::memory_order_relaxed) == 1) {
      Note("failed", kind);
      return Fail(kind == "allocate" ? ErrorCode::kOutOfMemory : ErrorCode::kFailed,
                  "simulated failure of {}", kind);
    }
    Note(kind, detail);
    return {};
  }

  // For a rule of the ABI that the caller broke, where no error can be returned.
  void ReportBreach(const std::string& rule) const {
    Note("breach", rule);
    plugin::Log(TENON_LOG_ERROR, "simulated", "breach: " + rule);
  }
  Status Breach(const std::string& rule) const {
    ReportBreach(rule);
    return Fail(ErrorCode::kFailed, "breach: {}", rule);
  }

 private:
  const int file_;
  const std::string fail_;
  std::atomic<int64_t> calls_until_failure_;
};

}  // namespace tenon::simulated
