// A file of events in Chrome's trace format, which Perfetto and chrome://tracing show.
#pragma once

#include <tenon/plugin/result.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

namespace tenon::core {

// It is a whole JSON array after every call, so it does not matter how the process ends. Any number
// of threads and processes may add to one file.
class TraceFile {
 public:
  // Viewers cannot open much more, and a server must not fill its disk.
  static constexpr int64_t kMaxBytes = 256 << 20;

  // Empties the file, unless it is open as a TraceFile in any process: then both add to it.
  static Result<std::shared_ptr<TraceFile>> Open(const std::string& path);
  // Makes a new file, "<stem>.json" or else "<stem>_<number>.json".
  static Result<std::shared_ptr<TraceFile>> Create(const std::string& stem);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  const std::string& path() const { return path_; }
  bool is_stopped() const { return stopped_; }

  // `events` are JSON objects, each preceded by ",\n". If they cannot be written, it logs a warning
  // and stops.
  void Append(std::string_view events);
  // Once this returns, nothing more is written.
  void Stop();

 private:
  TraceFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  static Result<std::shared_ptr<TraceFile>> Start(const std::string& path, int descriptor);
  Status Write(std::string_view events) const;

  std::string path_;
  int descriptor_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace tenon::core
