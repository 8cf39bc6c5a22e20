// A list is pairs of digests, and then one of those and its name.
#include "cache/known_digests.h"

#include <algorithm>

#include "base/replacement_file.h"
#include "graph/byte_source.h"

namespace tenon::core {
namespace {

constexpr const char* kFormat = "Tenon digests 1";
constexpr size_t kMostListBytes = size_t{64} << 20;

// It covers the first bytes too, against a file system whose times cannot be believed.
Result<std::string> PlaceOf(const Constant& constant) {
  std::string start(std::min<size_t>(constant.byte_size(), 4096), '\0');
  TENON_CHECK(constant.ReadRange(0, start.size(), start.data()));
  return DigestOf(Format("{} {} {} ", constant.offset(), constant.type(), constant.shape()) +
                  start);
}

}  // namespace

Result<std::string> KnownDigests::DigestOf(const Constant& constant, ThreadPool& pool) {
  const std::string stamp = constant.in_memory() ? "" : constant.source().Stamp();
  if (stamp.empty()) return core::DigestOf(constant, pool);
  const std::string name = core::DigestOf(kFormat + stamp);
  if (!lists_.contains(name)) lists_[name] = Read(name);
  List& list = lists_[name];
  TENON_TRY(const std::string place, PlaceOf(constant));
  if (const auto known = list.digests.find(place); known != list.digests.end())
    return known->second;

  TENON_TRY(std::string digest, core::DigestOf(constant, pool));
  if (constant.source().Stamp() == stamp) {
    list.digests[place] = digest;
    list.has_grown = true;
  }
  return digest;
}

KnownDigests::List KnownDigests::Read(const std::string& name) const {
  const auto file = ByteSource::Open(folder_ / name);
  const size_t size = file.ok() ? (*file)->size() : 0;
  if (size > kMostListBytes || size % (2 * kDigestLength) != kDigestLength) return {};
  std::string text(size, '\0');
  if (!(*file)->Read(0, size, text.data()).ok()) return {};
  const std::string pairs = text.substr(0, size - kDigestLength);
  if (!text.ends_with(core::DigestOf(name + pairs))) return {};

  List list;
  for (size_t at = 0; at < pairs.size(); at += 2 * kDigestLength) {
    list.digests[pairs.substr(at, kDigestLength)] = pairs.substr(at + kDigestLength, kDigestLength);
  }
  std::error_code ignored;
  last_write_time(folder_ / name, std::filesystem::file_time_type::clock::now(), ignored);
  return list;
}

void KnownDigests::Save() const {
  for (const auto& [name, list] : lists_) {
    if (!list.has_grown) continue;
    std::string pairs;
    for (const auto& [place, digest] : list.digests) pairs.append(place).append(digest);
    std::error_code ignored;
    create_directories(folder_, ignored);
    const std::string trailer = core::DigestOf(name + pairs);
    Result<ReplacementFile> file = ReplacementFile::Create(folder_ / name);
    if (!file.ok() || !file->Append(pairs + trailer).ok()) continue;
    if (!file->CommitIfAbsent()) (void)file->Commit();
  }
}

}  // namespace tenon::core
