#include "files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <list>
#include <memory>

#include "error.h"
#include "json.h"
#include "text.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

enum class FileFormat { kUnknown, kNpy, kNpz, kTensorProto, kJson, kFolder };

FileFormat FormatByName(const std::string& path) {
  if (path.ends_with('/') || IsFolder(path)) return FileFormat::kFolder;
  std::string extension = fs::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension == ".npy") return FileFormat::kNpy;
  if (extension == ".npz") return FileFormat::kNpz;
  if (extension == ".pb") return FileFormat::kTensorProto;
  if (extension == ".json") return FileFormat::kJson;
  return FileFormat::kUnknown;
}

// A pipe has no extension, and NumPy's formats may be under each other's.
FileFormat FormatOf(const std::string& path, std::string_view bytes) {
  if (IsNpy(bytes)) return FileFormat::kNpy;
  if (IsNpz(bytes)) return FileFormat::kNpz;
  const FileFormat named = FormatByName(path);
  const size_t start = bytes.find_first_not_of(" \t\r\n");
  const bool opens_as_json = start != std::string_view::npos && start == bytes.find_first_of("[{");
  return named == FileFormat::kUnknown && opens_as_json ? FileFormat::kJson : named;
}

// A file that is written beside its destination, and removed unless it is put in place.
class PendingFile {
 public:
  explicit PendingFile(std::string path) : path_(std::move(path)) {}
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  // Where the system allows, the file gets its name only once it is whole.
  void Write(std::string_view bytes) {
    const fs::path folder = (fs::path(".") / path_).parent_path();
    int descriptor =
        Exists("/proc/self/fd") ? open(folder.c_str(), O_WRONLY | O_TMPFILE, 0600) : -1;
    const bool is_nameless = descriptor >= 0;
    if (!is_nameless) {
      Name([&](const char* name) {
        return (descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600)) >= 0;
      });
    }
    const File file(fdopen(descriptor, "wb"), std::fclose);
    Check(file != nullptr);
    // Some file systems have no permissions to set.
    fchmod(descriptor, Permissions());
    Check(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
          std::fflush(file.get()) == 0 && fsync(descriptor) == 0);
    if (!is_nameless) return;
    const std::string own = fmt::format("/proc/self/fd/{}", descriptor);
    Name([&](const char* name) {
      return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }

  const std::string& Commit() {
    Check(std::rename(temporary_.c_str(), path_.c_str()) == 0);
    temporary_.clear();
    return path_;
  }

 private:
  // `create` fails with EEXIST if the name is taken.
  void Name(const std::function<bool(const char*)>& create) {
    static uint64_t count = 0;
    while (temporary_.empty()) {
      std::string name =
          fs::path(path_).replace_filename(fmt::format(".tenon-{}-{}", getpid(), count++));
      if (create(name.c_str())) {
        temporary_ = std::move(name);
      } else {
        Check(errno == EEXIST);
      }
    }
  }

  // Those that writing in place would have left.
  mode_t Permissions() const {
    struct stat existing;
    if (stat(path_.c_str(), &existing) == 0) return existing.st_mode & ACCESSPERMS;
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    umask(mask);
    return DEFFILEMODE & ~mask;
  }

  void Check(bool succeeded) const {
    if (!succeeded) Fail("cannot write {}: {}", path_, std::strerror(errno));
  }

  std::string path_;
  std::string temporary_;
};

std::string Encode(FileFormat format, std::span<const NamedArray> arrays) {
  for (const auto& [name, array] : arrays) {
    if (array.is_tensor() || format == FileFormat::kJson) continue;
    Fail("output {} is no tensor ({}); save to .json, or leave it out with --outputs", Quoted(name),
         Describe(array));
  }
  if (format == FileFormat::kNpy) return EncodeNpy(arrays[0].array);
  if (format == FileFormat::kNpz) return EncodeNpz(arrays);
  if (format == FileFormat::kTensorProto) return EncodeTensorProto(arrays[0]);
  Json::Members members;
  for (const auto& [name, array] : arrays) members.emplace_back(name, Json::Whole(array));
  return Json::Object(members).Line();
}

}  // namespace

TensorFile::TensorFile(std::string path, uint64_t memory_limit)
    : path_(std::move(path)), memory_limit_(memory_limit) {
  const File file(std::fopen(path_.c_str(), "rb"), std::fclose);
  char chunk[1 << 16];
  while (file != nullptr && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes_.append(chunk, std::fread(chunk, 1, sizeof chunk, file.get()));
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    Fail("cannot read {}: {}", path_, std::strerror(errno));
  }
  if (bytes_.empty()) Fail("{}: the file is empty", path_);
}

std::vector<NamedArray> TensorFile::Decode(const Selector& select) const {
  return In(path_, [&] {
    std::vector<NamedArray> arrays;
    switch (FormatOf(path_, bytes_)) {
      case FileFormat::kNpz:
        return DecodeNpz(bytes_, select, memory_limit_);
      case FileFormat::kJson:
        return DecodeJson(bytes_, select);
      case FileFormat::kNpy:
        arrays.push_back({"", DecodeNpy(bytes_)});
        break;
      case FileFormat::kTensorProto:
        arrays.push_back(DecodeTensorProto(bytes_));
        break;
      default:
        Fail("expected a .npy, .npz, .pb or .json file");
    }
    if (!select(arrays[0].name)) arrays.clear();
    return arrays;
  });
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> ListFolder(const std::string& path) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator it(path, error), end; !error && it != end; it.increment(error)) {
    paths.push_back(it->path());
  }
  if (error) Fail("cannot read {}: {}", path, error.message());
  std::ranges::sort(paths);
  return paths;
}

std::string StemFor(std::string_view name) {
  std::string stem;
  for (const unsigned char c : name) {
    const bool is_plain =
        std::isalnum(c) != 0 || c == '_' || (!stem.empty() && (c == '-' || c == '.'));
    stem += is_plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return stem;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  PendingFile file(path);
  file.Write(bytes);
  file.Commit();
}

void CheckSavePath(const std::string& path, size_t count) {
  const FileFormat format = FormatByName(path);
  if (format == FileFormat::kUnknown) {
    Fail<UsageError>("--save: expected a .npz, .npy, .json or .pb file, or a folder/, found {}",
                     Quoted(path));
  }
  if (count != 1 && (format == FileFormat::kNpy || format == FileFormat::kTensorProto)) {
    Fail("{} can hold one output, not {}; choose one with --outputs, or save to .npz", path, count);
  }
}

std::vector<std::string> Save(const std::string& path, std::span<const NamedArray> arrays) {
  CheckSavePath(path, arrays.size());
  // All are written before any is put in place, so that a failure leaves no mix of old and new.
  std::list<PendingFile> files;
  const auto write = [&](const std::string& file, FileFormat format, auto contents) {
    files.emplace_back(file).Write(In(file, [&] { return Encode(format, contents); }));
  };
  if (const FileFormat format = FormatByName(path); format != FileFormat::kFolder) {
    write(path, format, arrays);
  } else {
    std::error_code error;
    fs::create_directories(path, error);
    if (error) Fail("cannot create {}: {}", path, error.message());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool is_tensor = arrays[i].array.is_tensor();
      write(fs::path(path) / (StemFor(arrays[i].name) + (is_tensor ? ".npy" : ".json")),
            is_tensor ? FileFormat::kNpy : FileFormat::kJson, arrays.subspan(i, 1));
    }
  }
  std::vector<std::string> paths;
  for (PendingFile& file : files) paths.push_back(file.Commit());
  return paths;
}

}  // namespace tenon::cli
