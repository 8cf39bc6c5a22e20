#include "cache/cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/folder.h"
#include "base/log.h"
#include "base/replacement_file.h"
#include "cache/digest.h"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;
using Source = std::shared_ptr<const Constant>;

// Only these are ever trimmed, since the folder may hold files of the user's.
constexpr const char* kWeights = "tenon-weights";
constexpr const char* kDigests = "tenon-digests";
constexpr const char* kProviders = "tenon-providers";
constexpr const char* kFormat = "Tenon weight 1";
// A smaller tensor is made sooner than its file is opened.
constexpr size_t kLeastBytes = size_t{64} << 10;
constexpr size_t kTrailerBytes = kDigestLength;

// Gives a tensor a mapped file for its memory.
class Mapping final : public Allocator {
 public:
  Mapping(void* address, size_t size) : address_(address), size_(size) {}
  ~Mapping() override { munmap(address_, size_); }
  Result<void*> Allocate(size_t) override { return address_; }
  void Free(void*) noexcept override {}

 private:
  void* address_;
  size_t size_;
};

// Null unless it is a file of that size. Marks it as used.
void* MapFile(const fs::path& path, size_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0) return nullptr;
  struct stat facts{};
  const bool fits =
      fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) && std::cmp_equal(facts.st_size, size);
  void* const address = fits ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
  if (fits) futimens(file, nullptr);
  close(file);
  return address != MAP_FAILED ? address : nullptr;
}

Status MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return {};
  return Fail(ErrorCode::kFailed, "cannot make \"{}\": {}", folder.string(), error.message());
}

}  // namespace

Cache::Cache(fs::path folder, uint64_t limit, ThreadPool& pool)
    : folder_(std::move(folder)), limit_(limit), pool_(pool), digests_(folder_ / kDigests) {}

Cache::~Cache() {
  try {
    Log(TENON_LOG_INFO, "cache",
        Format("{}: found {} weights, wrote {}", folder_.string(), found_count_, written_count_));
    if (writes_) digests_.Save();
    if (written_count_ > 0 || lends_folder_) Trim();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next session trims it.
  }
}

Result<Value> Cache::Get(const Request& request, const Make& make) {
  const size_t size = ByteSize(request.type, ElementCount(request.shape));
  const auto holds_text = [](const Source& x) { return x && x->type() == ElementType::kString; };
  const bool is_kept = size >= kLeastBytes && !request.recipe.empty() &&
                       std::ranges::none_of(request.sources, holds_text);
  if (is_kept) {
    TENON_TRY(const std::string key, KeyOf(request, request.sources));
    if (Value found = Map(key, request); !found.is_none()) {
      ++found_count_;
      used_bytes_ += size + kTrailerBytes;
      return found;
    }
  }

  TENON_TRY(std::vector<Value> sources, LoadAll(request.sources, pool_));
  TENON_TRY(Value made, make(sources));
  // Beyond the limit, a model would only evict its own entries.
  if (!is_kept || !writes_ || used_bytes_ + size + kTrailerBytes > limit_) return made;
  // The model's file may have changed since it was hashed, so the key is that of what was read.
  std::vector<Source> read;
  read.reserve(sources.size());
  for (Value& source : sources) {
    read.push_back(source.is_none() ? nullptr : std::make_shared<Constant>(std::move(source)));
  }
  TENON_TRY(const std::string key, KeyOf(request, read));
  read.clear();
  if (const Status written = Write(key, made); !written.ok()) {
    StopWriting(written);
    return made;
  }
  ++written_count_;
  used_bytes_ += size + kTrailerBytes;
  Value shared = Map(key, request);
  return shared.is_none() ? made : shared;
}

std::string Cache::FolderFor(const std::string& provider) {
  const fs::path folder = folder_ / kProviders / provider;
  const Status made = MakeFolder(folder);
  if (!made.ok()) StopWriting(made);
  lends_folder_ = true;
  return made.ok() ? folder.string() : "";
}

Result<std::string> Cache::KeyOf(const Request& request, std::span<const Source> sources) {
  std::string all =
      Format("{} {} {} {}", kFormat, DigestOf(request.recipe), request.type, request.shape);
  for (const Source& source : sources) {
    all += ',';
    if (source == nullptr) continue;
    TENON_TRY(const std::string digest, digests_.DigestOf(*source, pool_));
    all += digest;
  }
  return DigestOf(all);
}

// It covers the key, so that an entry under another's name is not sound.
Result<std::string> Cache::TrailerOf(const std::string& key, const Value& tensor) const {
  TENON_TRY(const std::string digest, DigestOf(Constant(tensor), pool_));
  return DigestOf(key + digest);
}

Value Cache::Map(const std::string& key, const Request& request) const {
  const fs::path path = folder_ / kWeights / key;
  const size_t size = ByteSize(request.type, ElementCount(request.shape));
  if (void* const address = MapFile(path, size + kTrailerBytes)) {
    const auto mapping = std::make_shared<Mapping>(address, size + kTrailerBytes);
    const std::string_view found(static_cast<const char*>(address) + size, kTrailerBytes);
    if (Result<Value> tensor = Value::Allocate(request.type, request.shape, mapping); tensor.ok()) {
      const Result<std::string> expected = TrailerOf(key, *tensor);
      if (expected.ok() && *expected == found) return *std::move(tensor);
    }
  }
  return {};
}

Status Cache::Write(const std::string& key, const Value& tensor) const {
  TENON_CHECK(MakeFolder(folder_ / kWeights));
  TENON_TRY(const std::string trailer, TrailerOf(key, tensor));
  TENON_TRY(ReplacementFile file, ReplacementFile::Create(folder_ / kWeights / key));
  TENON_CHECK(file.Append({tensor.data<char>(), tensor.byte_size()}));
  TENON_CHECK(file.Append(trailer));
  // Of workers that start together, all should map the first one's file.
  if (file.CommitIfAbsent()) return {};
  const bool is_sound = !Map(key, {.type = tensor.type(), .shape = tensor.shape()}).is_none();
  return is_sound ? Status() : file.Commit();
}

void Cache::StopWriting(const Status& cause) {
  if (!std::exchange(writes_, false)) return;
  Log(TENON_LOG_WARNING, "cache", cause.message() + "; going on without writing to it");
}

// Sessions that map a file keep it after it is removed.
void Cache::Trim() const {
  struct File {
    std::pair<time_t, long> used;
    uint64_t size;
    std::string path;
  };
  std::vector<File> files;
  uint64_t total = 0;
  std::vector<std::string> folders{folder_ / kWeights, folder_ / kDigests, folder_ / kProviders};
  for (size_t i = 0; i < folders.size(); ++i) {
    for (std::string& path : ListFolder(folders[i])) {
      struct stat facts{};
      if (lstat(path.c_str(), &facts) != 0) continue;
      if (S_ISDIR(facts.st_mode)) {
        folders.push_back(std::move(path));
        continue;
      }
      total += facts.st_size;
      files.push_back({{facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec},
                       static_cast<uint64_t>(facts.st_size),
                       std::move(path)});
    }
  }
  std::ranges::sort(files, {}, &File::used);
  for (const File& file : files) {
    if (total <= limit_) break;
    unlink(file.path.c_str());
    total -= file.size;
  }
}

}  // namespace tenon::core
