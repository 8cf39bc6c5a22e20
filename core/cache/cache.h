// A folder that keeps weights, as providers want them, from one process to the next.
// docs/cache.md has its layout and its promises.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/thread_pool.h"
#include "cache/known_digests.h"
#include "graph/constant.h"

namespace tenon::core {

// Serves the making of one session, on one thread. Nothing that is wrong with the folder is an
// error.
class Cache {
 public:
  // A tensor of numbers that follows from constants alone.
  struct Request {
    std::string recipe;  // Names all else that its bytes depend on. Without it, nothing is kept.
    std::span<const std::shared_ptr<const Constant>> sources;  // Some may be null.
    ElementType type;
    Dims shape;
  };
  // Gets the sources, where none stands for null.
  using Make = std::function<Result<Value>(std::span<const Value> sources)>;

  // `limit` counts bytes. Borrows `pool`.
  Cache(std::filesystem::path folder, uint64_t limit, ThreadPool& pool);
  Cache(const Cache&) = delete;
  // Brings the folder back within its limit, if it may have grown.
  ~Cache();

  // The tensor, which must not be written. It maps an entry, unless there can be none.
  Result<Value> Get(const Request& request, const Make& make);
  // For a provider's own files. Empty if there can be none.
  std::string FolderFor(const std::string& provider);

 private:
  Result<std::string> KeyOf(const Request& request,
                            std::span<const std::shared_ptr<const Constant>> sources);
  // None if there is no sound entry.
  Value Map(const std::string& key, const Request& request) const;
  Status Write(const std::string& key, const Value& tensor) const;
  Result<std::string> TrailerOf(const std::string& key, const Value& tensor) const;
  void StopWriting(const Status& cause);
  void Trim() const;

  std::filesystem::path folder_;
  uint64_t limit_;
  ThreadPool& pool_;
  KnownDigests digests_;
  bool writes_ = true;
  bool lends_folder_ = false;
  uint64_t used_bytes_ = 0;  // Of the entries that this session maps.
  size_t found_count_ = 0;
  size_t written_count_ = 0;
};

}  // namespace tenon::core
