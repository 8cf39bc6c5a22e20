#include "cache/code_identity.h"

#include <link.h>
#include <sys/stat.h>
#include <tenon/plugin/result.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace tenon::core {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::string BuildIdIn(const dl_phdr_info& object, const Segment& notes) {
  const size_t alignment = std::max<size_t>(notes.p_align, 4);
  const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  const auto* const bytes = reinterpret_cast<const char*>(object.dlpi_addr + notes.p_vaddr);
  for (size_t at = 0; at + sizeof(Note) <= notes.p_memsz;) {
    Note note;
    std::memcpy(&note, bytes + at, sizeof note);
    const size_t content = at + padded(sizeof note + note.n_namesz);
    if (content + note.n_descsz > notes.p_memsz) break;
    const std::string_view owner(bytes + at + sizeof note, note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) {
      return {bytes + content, note.n_descsz};
    }
    at = content + padded(note.n_descsz);
  }
  return "";
}

std::string IdentityOf(const dl_phdr_info& object) {
  for (const Segment& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    if (std::string id = BuildIdIn(object, segment); !id.empty()) return id;
  }
  struct stat file{};
  if (stat(object.dlpi_name, &file) != 0) return "";
  return Format("{} {} {} {}", object.dlpi_name, file.st_size, file.st_mtim.tv_sec,
                file.st_mtim.tv_nsec);
}

}  // namespace

std::string IdentityOfCode(const void* code) {
  struct Search {
    uintptr_t address;
    dl_phdr_info found{};
  } search{reinterpret_cast<uintptr_t>(code)};
  const auto visit = [](dl_phdr_info* object, size_t, void* state) {
    auto& [address, found] = *static_cast<Search*>(state);
    for (const Segment& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      if (address - (object->dlpi_addr + segment.p_vaddr) >= segment.p_memsz) continue;
      found = {object->dlpi_addr, object->dlpi_name, object->dlpi_phdr, object->dlpi_phnum};
      return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(visit, &search) != 0 ? IdentityOf(search.found) : "";
}

}  // namespace tenon::core
