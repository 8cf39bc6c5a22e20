// The part of the zip format that NumPy uses: one disk, members stored or deflated, zip64.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <initializer_list>
#include <memory>

#include "error.h"
#include "formats/bytes.h"
#include "formats/formats.h"
#include "text.h"

namespace tenon::cli {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kEndSize = 22;
constexpr size_t kEnd64LocatorSize = 20;

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
constexpr uint64_t kEncryptedFlag = 1;
constexpr uint64_t kUtf8Flag = 1 << 11;
constexpr uint64_t kZip64Tag = 1;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kSeeZip64 = 0xffffffff;  // In a field whose value is in a zip64 record.
constexpr std::string_view kSuffix = ".npy";

struct Member {
  std::string name;
  uint64_t flags = 0;
  uint64_t method = 0;
  uint64_t crc = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;  // Of its local header.
};

uint64_t Crc(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void ExpectRecord(ByteReader& reader, std::string_view signature) {
  if (reader.Take(4) != signature) Fail("damaged archive: a record is not where it should be");
}

Member ReadDirectoryEntry(ByteReader& reader) {
  ExpectRecord(reader, kDirectoryEntry);
  Member member;
  reader.Take(4);  // Versions.
  member.flags = reader.Integer(2);
  member.method = reader.Integer(2);
  reader.Take(4);  // Time and date.
  member.crc = reader.Integer(4);
  member.stored_size = reader.Integer(4);
  member.size = reader.Integer(4);
  const uint64_t name_size = reader.Integer(2);
  const uint64_t extras_size = reader.Integer(2);
  const uint64_t comment_size = reader.Integer(2);
  reader.Take(8);  // Disk and attributes.
  member.offset = reader.Integer(4);
  member.name = reader.Take(name_size);
  for (ByteReader extras(reader.Take(extras_size)); extras.rest().size() >= 4;) {
    const uint64_t tag = extras.Integer(2);
    ByteReader extra(extras.Take(extras.Integer(2)));
    for (uint64_t* field : {&member.size, &member.stored_size, &member.offset}) {
      if (tag == kZip64Tag && *field == kSeeZip64) *field = extra.Integer(8);
    }
  }
  reader.Take(comment_size);
  return member;
}

std::vector<Member> ReadDirectory(std::string_view archive) {
  const size_t end = archive.size() < kEndSize ? std::string_view::npos
                                               : archive.rfind(kEnd, archive.size() - kEndSize);
  if (end == std::string_view::npos) Fail("cut short or damaged: the archive has no directory");
  uint64_t count = ByteReader(archive, end + 10).Integer(2);
  uint64_t offset = ByteReader(archive, end + 16).Integer(4);
  if (end >= kEnd64LocatorSize &&
      archive.substr(end - kEnd64LocatorSize).starts_with(kEnd64Locator)) {
    ByteReader end64(archive, ByteReader(archive, end - kEnd64LocatorSize + 8).Integer(8));
    ExpectRecord(end64, kEnd64);
    end64.Take(28);  // Its size, versions, disks and this disk's count.
    count = end64.Integer(8);
    end64.Take(8);  // The directory's size.
    offset = end64.Integer(8);
  }
  std::vector<Member> members;
  uint64_t room = archive.size();
  for (ByteReader reader(archive, offset); members.size() < count;) {
    const Member& member = members.emplace_back(ReadDirectoryEntry(reader));
    // Members that share their data would let a small archive stand for any amount.
    if (member.stored_size > room) Fail("damaged archive: its members are larger than the file");
    room -= member.stored_size;
  }
  return members;
}

// Memory grows with what comes out, since `size` may be a lie. Stops soon after passing it.
std::string Inflate(std::string_view deflated, uint64_t size) {
  constexpr size_t kChunk = 1 << 20;
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string bytes;
  for (int status = Z_OK; status != Z_STREAM_END && bytes.size() <= size;) {
    bytes.resize(stream.total_out + kChunk);
    stream.next_in = reinterpret_cast<const Bytef*>(deflated.data()) + stream.total_in;
    stream.avail_in = std::min<size_t>(deflated.size() - stream.total_in, kChunk);
    stream.next_out = reinterpret_cast<Bytef*>(&bytes[stream.total_out]);
    stream.avail_out = kChunk;
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      Fail("damaged compressed data: {}", stream.msg != nullptr ? stream.msg : "it ends early");
    }
    bytes.resize(stream.total_out);
  }
  return bytes;
}

Array DecodeMember(std::string_view archive, const Member& member) {
  if ((member.flags & kEncryptedFlag) != 0) Fail("it is encrypted");
  ByteReader reader(archive, member.offset);
  ExpectRecord(reader, kLocalHeader);
  reader.Take(22);  // What the directory has told.
  const uint64_t name_size = reader.Integer(2);
  reader.Take(name_size + reader.Integer(2));
  std::string_view bytes = reader.Take(member.stored_size);
  std::string inflated;
  if (member.method == kDeflated) {
    bytes = inflated = Inflate(bytes, member.size);
  } else if (member.method != kStored) {
    Fail("expected it stored or deflated, found compression method {}", member.method);
  }
  if (bytes.size() != member.size || Crc(bytes) != member.crc) {
    Fail("damaged data: its size or checksum is wrong");
  }
  return DecodeNpy(bytes);
}

struct Field {
  uint64_t value;
  size_t size;
};

void AppendFields(std::string& bytes, std::initializer_list<Field> fields) {
  for (const auto [value, size] : fields) AppendInteger(bytes, value, size);
}

// The fields that a local header and a directory entry share.
void AppendDescription(std::string& bytes, const Member& member, size_t extras_size) {
  constexpr uint64_t kEarliestTime = 0x210000;  // So that equal outputs give equal files.
  AppendFields(bytes, {{kZip64Version, 2}, {kUtf8Flag, 2}, {kStored, 2}, {kEarliestTime, 4}});
  AppendFields(bytes, {{member.crc, 4}, {kSeeZip64, 4}, {kSeeZip64, 4}});
  AppendFields(bytes, {{member.name.size(), 2}, {extras_size, 2}});
}

void AppendLocalHeader(std::string& bytes, const Member& member) {
  bytes += kLocalHeader;
  AppendDescription(bytes, member, 20);
  bytes += member.name;
  AppendFields(bytes, {{kZip64Tag, 2}, {16, 2}, {member.size, 8}, {member.size, 8}});
}

void AppendDirectoryEntry(std::string& bytes, const Member& member) {
  bytes += kDirectoryEntry;
  AppendInteger(bytes, kZip64Version, 2);
  AppendDescription(bytes, member, 28);
  bytes.append(10, '\0');  // Comment, disk and attributes.
  AppendInteger(bytes, kSeeZip64, 4);
  bytes += member.name;
  AppendFields(bytes, {{kZip64Tag, 2}, {24, 2}, {member.size, 8}, {member.size, 8}});
  AppendInteger(bytes, member.offset, 8);
}

// Follows the directory, which began at `directory`.
void AppendEnd(std::string& bytes, uint64_t directory, uint64_t count) {
  const uint64_t end = bytes.size();
  bytes += kEnd64;
  AppendFields(bytes, {{44, 8}, {kZip64Version, 2}, {kZip64Version, 2}, {0, 8}});
  AppendFields(bytes, {{count, 8}, {count, 8}, {end - directory, 8}, {directory, 8}});
  bytes += kEnd64Locator;
  AppendFields(bytes, {{0, 4}, {end, 8}, {1, 4}});
  bytes += kEnd;
  AppendFields(bytes, {{0, 4}, {kSeeZip64, 2}, {kSeeZip64, 2}, {kSeeZip64, 4}, {kSeeZip64, 4}});
  AppendInteger(bytes, 0, 2);  // No comment.
}

}  // namespace

bool IsNpz(std::string_view bytes) {
  return bytes.starts_with(kLocalHeader) || bytes.starts_with(kEnd);
}

std::vector<NamedArray> DecodeNpz(std::string_view bytes, const Selector& select,
                                  uint64_t memory_limit) {
  if (!IsNpz(bytes))
    Fail("expected a .npz file, found one that starts {}", Quoted(bytes.substr(0, 16)));
  const std::vector<Member> members = ReadDirectory(bytes);
  std::vector<NamedArray> arrays;
  uint64_t room = memory_limit;
  for (const Member& member : members) {
    if (!member.name.ends_with(kSuffix)) {
      Fail("expected an archive of .npy files, found {} in it", Quoted(member.name));
    }
    std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
    // NumPy's name for an array that was given none.
    if (members.size() == 1 && name == "arr_0") name.clear();
    if (!select(name)) continue;
    if (member.method == kDeflated) {
      if (member.size > room) {
        Fail("{} would inflate to {} bytes, and {} are left of the memory limit",
             Quoted(member.name), member.size, room);
      }
      room -= member.size;
    }
    arrays.push_back({name, In(Quoted(member.name), [&] { return DecodeMember(bytes, member); })});
  }
  return arrays;
}

std::string EncodeNpz(std::span<const NamedArray> arrays) {
  std::string bytes;
  std::string directory;
  for (const NamedArray& named : arrays) {
    In(Quoted(named.name), [&] {
      const std::string npy = EncodeNpy(named.array);
      // Readers refuse a whole archive for one name that is not the UTF-8 it claims to be.
      const Member member{.name = Recode(named.name, "UTF-8", "UTF-8").append(kSuffix),
                          .crc = Crc(npy),
                          .size = npy.size(),
                          .offset = bytes.size()};
      if (member.name.size() > UINT16_MAX) Fail("the name is too long for an archive");
      AppendLocalHeader(bytes, member);
      bytes += npy;
      AppendDirectoryEntry(directory, member);
    });
  }
  // Readers know an empty archive by its plain last record, which must then come first.
  if (arrays.empty()) return std::string(kEnd).append(kEndSize - kEnd.size(), '\0');
  const uint64_t offset = bytes.size();
  AppendEnd(bytes.append(directory), offset, arrays.size());
  return bytes;
}

}  // namespace tenon::cli
