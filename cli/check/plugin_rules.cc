// Rules about the plugin's file, its table and its options.
#include <elf.h>

#include <algorithm>
#include <set>

#include "check/rules.h"
#include "formats/bytes.h"
#include "text.h"

namespace tenon::cli::check {
namespace {

bool IsReadable(const std::string& text) { return !text.empty() && Printable(text) == text; }

void AddOptionFaults(std::span<const OptionReport> options, std::vector<std::string>& faults) {
  for (const OptionReport& option : options) {
    const std::string names = option.name + option.alias;
    if (option.name.empty() || !IsReadable(names) ||
        names.find_first_of(" ,:=") != std::string::npos) {
      faults.push_back(fmt::format("option \"{}\" has a name that is hard to type", option.name));
    }
    if (option.help.empty()) {
      faults.push_back(fmt::format("option \"{}\" has no help", option.name));
    }
  }
}

template <class T>
T ReadStruct(std::string_view file, uint64_t offset) {
  T value;
  ByteReader(file, offset).Take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// What an ELF file defines for others to use.
std::vector<std::string> ExportsOf(std::string_view file) {
  const auto header = ReadStruct<Elf64_Ehdr>(file, 0);
  const auto section = [&](size_t index) {
    return ReadStruct<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::vector<std::string> names;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_DYNSYM) continue;
    const uint64_t texts = section(table.sh_link).sh_offset;
    for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = ReadStruct<Elf64_Sym>(file, table.sh_offset + at);
      const bool is_defined = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
      if (!is_defined || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
      const std::string_view text = ByteReader(file, texts + symbol.st_name).rest();
      names.emplace_back(text.substr(0, text.find('\0')));
    }
  }
  return names;
}

}  // namespace

// The runtime has refused what it cannot work with. This is about what users get to read and write.
void CheckTable(const Subject& subject, const Exercise& /*exercise*/) {
  const PluginReport plugin = ReportPlugin(subject.path);
  if (!plugin.available) Conclude(Grade::kFailed, plugin.reason);
  std::vector<std::string> faults;
  if (!IsReadable(plugin.version)) faults.emplace_back("its version is empty or not plain text");
  if (plugin.devices.empty()) faults.emplace_back("list_devices gives no device and no error");
  if (!std::ranges::all_of(plugin.devices, IsReadable)) {
    faults.emplace_back("a device's description is empty or not plain text");
  }
  AddOptionFaults(plugin.options, faults);
  for (const OperatorReport& op : plugin.operators) {
    if (IsReadable(op.op_type) && op.since_version >= 1) continue;
    faults.push_back(fmt::format("operator \"{}\" lacks a name or a version", op.op_type));
  }
  if (!faults.empty()) Conclude(Grade::kWrong, Join(faults, "; "));
}

void CheckExports(const Subject& subject, const Exercise& /*exercise*/) {
  constexpr size_t kMostNamed = 5;
  // The rest are what some linkers always add.
  const std::set<std::string> allowed{
      "GetExecutionProviderApi", "_init", "_fini", "_edata", "_end", "__bss_start"};
  std::vector<std::string> names = ExportsOf(ReadFile(subject.path));
  if (names.empty()) Conclude(Grade::kSkipped, "the file has no section headers");
  std::erase_if(names, [&](const std::string& name) { return allowed.contains(name); });
  if (names.empty()) return;
  Conclude(
      Grade::kWrong,
      fmt::format("it exports {} more than the entry point ({}); link it with plugin.map",
                  names.size(), Join(std::span(names).first(std::min(names.size(), kMostNamed)))));
}

// A provider may accept a strange value. It must not crash, nor be harmed.
void CheckBadOptions(const Subject& subject, const Exercise& exercise) {
  const Session before = subject.OpenOwn(exercise);
  bool tried = false;
  for (const OptionReport& option : ReportPlugin(subject.path).options) {
    if (option.type == "bool") continue;  // The host checks these.
    // As a path, the text can be neither read nor made.
    const std::string setting =
        option.name + (option.type == "int" ? "=-1" : "=/dev/null/nonsense");
    Subject misused = subject;
    misused.request += ":" + setting;
    const Verdict verdict =
        Judge([&] { Evaluate(misused.Open(exercise), exercise.data().inputs); });
    During(
        fmt::format("after {} {}", setting, IsFailure(verdict.grade) ? "failed" : "was accepted"),
        [&] {
          ExpectRight(before, exercise);
          ExpectRight(subject.Open(exercise), exercise);
        });
    tried = true;
  }
  if (!tried) Conclude(Grade::kSkipped, "it has no option that takes a number or text");
}

}  // namespace tenon::cli::check
