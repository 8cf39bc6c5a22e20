// Bytes that are read piece by piece: an open file, or the caller's memory.
#pragma once

#include <tenon/plugin/result.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace tenon::core {

// A file is never mapped, since people overwrite models while they are served. Any thread may call.
class ByteSource {
 public:
  // For regular files only. The message of a failure does not repeat the path.
  static Result<std::shared_ptr<const ByteSource>> Open(const std::string& path);

  ByteSource() = default;
  // Borrows `bytes`.
  explicit ByteSource(std::span<const std::byte> bytes)
      : memory_(bytes.data()), size_(bytes.size()) {}
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  ~ByteSource();

  uint64_t size() const { return size_; }
  bool Contains(uint64_t offset, uint64_t length) const {
    return offset <= size_ && length <= size_ - offset;
  }
  // For a range that it contains. Fails if the file has been written to since it was opened.
  Status Read(uint64_t offset, size_t length, void* destination) const;
  // Text that is another once the file has been written to or replaced. Empty if that cannot be
  // counted on.
  std::string Stamp() const;

 private:
  std::string path_;
  int descriptor_ = -1;
  const std::byte* memory_ = nullptr;
  uint64_t size_ = 0;
  uint64_t modified_ = 0;
};

}  // namespace tenon::core
