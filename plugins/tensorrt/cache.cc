#include "tensorrt/cache.h"

#include <unistd.h>
#include <xxhash.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace tenon::tensorrt {
namespace {

constexpr std::string_view kFormat = "Tenon TensorRT engine 1\n";

void Append(std::string& bytes, uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

std::optional<uint64_t> Take(std::string_view& bytes) {
  uint64_t number = 0;
  if (bytes.size() < sizeof number) return std::nullopt;
  std::memcpy(&number, bytes.data(), sizeof number);
  bytes.remove_prefix(sizeof number);
  return number;
}

std::string Encode(const Profile& profile) {
  std::string bytes;
  for (size_t input = 0; input < profile.min.size(); ++input) {
    for (const Shapes* shapes : {&profile.min, &profile.opt, &profile.max}) {
      Append(bytes, (*shapes)[input].size());
      for (const int64_t size : (*shapes)[input]) Append(bytes, size);
    }
  }
  return bytes;
}

std::optional<Profile> TakeProfile(std::string_view& bytes, size_t input_count) {
  Profile profile;
  for (size_t input = 0; input < input_count; ++input) {
    for (Shapes* shapes : {&profile.min, &profile.opt, &profile.max}) {
      const std::optional<uint64_t> rank = Take(bytes);
      if (!rank || *rank > bytes.size() / sizeof(int64_t)) return std::nullopt;
      for (int64_t& size : shapes->emplace_back(*rank)) size = static_cast<int64_t>(*Take(bytes));
    }
  }
  return profile;
}

uint64_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

std::string CacheKey(std::string_view model, std::string_view gpu, std::string_view version,
                     const BuildSettings& settings, const Profile& given) {
  const std::string rest =
      Format("{}\n{}\n{} {} {} {} {}\n", gpu, version, settings.tf32, settings.fp16, settings.bf16,
             settings.workspace, settings.level) +
      Encode(given);
  const XXH128_hash_t hash = XXH3_128bits_withSeed(model.data(), model.size(), Checksum(rest));
  char text[33];
  std::snprintf(text, sizeof text, "%016llx%016llx", static_cast<unsigned long long>(hash.high64),
                static_cast<unsigned long long>(hash.low64));
  return text;
}

std::optional<CacheEntry> ReadEntry(const std::string& path, size_t input_count) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  std::string whole(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(whole.data(), std::ssize(whole)) || !whole.starts_with(kFormat))
    return std::nullopt;
  std::string_view rest = std::string_view(whole).substr(kFormat.size());
  const std::optional<uint64_t> checksum = Take(rest);
  if (checksum != Checksum(rest)) return std::nullopt;
  std::optional<Profile> profile = TakeProfile(rest, input_count);
  if (!profile) return std::nullopt;
  whole.erase(0, whole.size() - rest.size());
  return CacheEntry{*std::move(profile), std::move(whole)};
}

Status WriteEntry(const std::string& path, const CacheEntry& entry) {
  static std::atomic<uint64_t> count = 0;
  const std::string temporary = Format("{}.{}-{}.part", path, getpid(), count++);
  const std::string content = Encode(entry.profile) + entry.built;
  std::string header(kFormat);
  Append(header, Checksum(content));

  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  if (!error) {
    std::ofstream file(temporary, std::ios::binary);
    file << header << content;
    file.close();
    if (!file) error.assign(errno, std::generic_category());
  }
  if (!error) std::filesystem::rename(temporary, path, error);
  if (!error) return {};
  std::remove(temporary.c_str());
  return Fail(ErrorCode::kFailed, "cannot write {}: {}", path, error.message());
}

}  // namespace tenon::tensorrt
