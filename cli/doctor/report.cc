#include "doctor/report.h"

#include <algorithm>

#include "error.h"

namespace tenon::cli {
namespace {

constexpr size_t kShownLines = 12;

const std::string& OutputOf(const Diagnosis& diagnosis) {
  return diagnosis.self_test ? diagnosis.self_test->output : diagnosis.plugin.output;
}

const char* KindText(LibraryFault::Kind kind) {
  if (kind == LibraryFault::Kind::kMissing) return "missing";
  return kind == LibraryFault::Kind::kDamaged ? "damaged" : "wrong version";
}

// ---- Text ---------------------------------------------------------------------------------------

void AddLibrary(const LibraryFault& fault, Table& table) {
  table.Add({KindText(fault.kind), fmt::format("{}, needed by {}", fault.name, fault.needed_by)});
  const auto add = [&](const char* label, const std::vector<std::string>& items) {
    if (!items.empty()) table.Add({"", fmt::format("{} {}", label, Join(items))});
  };
  if (fault.kind == LibraryFault::Kind::kDamaged) {
    table.Add({"", fault.path + " is cut, no library, or for another processor"});
  }
  add((fault.path + " lacks").c_str(), fault.versions);
  add("looked in", fault.searched);
  add("found elsewhere:", fault.copies);
  add("other versions:", fault.other_versions);
}

void AddSelfTest(const Diagnosis& diagnosis, Table& table) {
  if (!diagnosis.self_test) {
    table.Add({"self-test", "not run: it needs a working cpu provider"});
    return;
  }
  const std::vector<SelfTest::Case>& cases = diagnosis.self_test->cases;
  const std::vector<std::string> passed = diagnosis.self_test->Having("passed");
  const std::vector<std::string> refused = diagnosis.self_test->Having("refused");
  if (!passed.empty()) {
    const char* const truth = diagnosis.plugin.name == "cpu" ? "known answers" : "cpu";
    table.Add({"self-test", fmt::format("agrees with {} on {}", truth, Join(passed))});
  } else if (refused.size() == cases.size()) {
    table.Add({"self-test", "nothing was tested: it takes none of " + Join(refused)});
    table.Add({"", cases[0].detail});
  }
  // A provider that cannot start fails every case in the same words.
  std::vector<std::string> alike;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (cases[i].result != "failed") continue;
    alike.push_back(cases[i].op_type);
    if (i + 1 < cases.size() && cases[i + 1].detail == cases[i].detail) continue;
    table.Add({"self-test", fmt::format("fails on {}: {}", Join(alike), cases[i].detail)});
    alike.clear();
  }
}

void AddOutput(const std::string& output, Table& table) {
  std::vector<std::string> lines = Split(output, "\n");
  std::erase(lines, "");
  const char* label = "printed";
  for (const std::string& line : std::span(lines).last(std::min(lines.size(), kShownLines))) {
    table.Add({label, line});
    label = "";
  }
}

std::string PluginText(const Diagnosis& diagnosis) {
  const Probe& plugin = diagnosis.plugin;
  Table table = plugin.ToTable(/*with_options=*/false);
  for (const LibraryFault& fault : diagnosis.libraries) AddLibrary(fault, table);
  if (plugin.available && plugin.kind == "provider") AddSelfTest(diagnosis, table);
  if (plugin.available && plugin.kind != "provider") {
    std::vector<std::string> names;
    for (const OperatorReport& op : plugin.operators) {
      const std::string name = op.domain.empty() ? op.op_type : op.domain + '.' + op.op_type;
      if (names.empty() || names.back() != name) names.push_back(name);
    }
    table.Add({"operators", names.empty() ? "none" : Join(names)});
  }
  AddOutput(OutputOf(diagnosis), table);
  for (const std::string& fix : diagnosis.fixes) table.Add({"fix", fix});
  return fmt::format("\n{}: {}\n{}", Printable(plugin.name), diagnosis.ok() ? "ok" : "FAILS",
                     table.Text("  "));
}

// ---- JSON ---------------------------------------------------------------------------------------

Json LibraryJson(const LibraryFault& fault) {
  return Json::Object({{"name", fault.name},
                       {"problem", KindText(fault.kind)},
                       {"needed_by", fault.needed_by},
                       {"path", fault.path},
                       {"lacked_versions", fault.versions},
                       {"searched", fault.searched},
                       {"copies", fault.copies},
                       {"other_versions", fault.other_versions}});
}

Json CaseJson(const SelfTest::Case& tried) {
  return Json::Object(
      {{"op_type", tried.op_type}, {"result", tried.result}, {"detail", tried.detail}});
}

Json FolderJson(const Surroundings::Folder& folder) {
  return Json::Object({{"path", folder.path}, {"problem", folder.problem}});
}

template <class T>
Json ListJson(const std::vector<T>& items, Json (*convert)(const T&)) {
  std::vector<Json> list;
  list.reserve(items.size());
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

Json PluginJson(const Diagnosis& diagnosis) {
  const auto& test = diagnosis.self_test;
  Json::Members members = diagnosis.plugin.ToJson();
  members.insert(members.end(), {{"ok", diagnosis.ok()},
                                 {"libraries", ListJson(diagnosis.libraries, LibraryJson)},
                                 {"self_test", test ? ListJson(test->cases, CaseJson) : nullptr},
                                 {"output", OutputOf(diagnosis)},
                                 {"fixes", diagnosis.fixes}});
  return Json::Object(members);
}

}  // namespace

size_t Checkup::CountProblems() const {
  return problems.size() + plugins.size() - std::ranges::count_if(plugins, &Diagnosis::ok);
}

std::string Checkup::Text() const {
  Table folders("<");
  for (const auto& [path, problem] : surroundings.folders) {
    folders.Add({problem.empty() ? path : fmt::format("{} ({})", path, problem)});
  }
  Table variables("<");
  for (const auto& [name, value] : surroundings.variables)
    variables.Add({fmt::format("{}={}", name, value)});
  Table misnamed("<");
  for (const std::string& path : surroundings.misnamed) misnamed.Add({path});
  Table others("<");
  for (const std::string& problem : problems) others.Add({problem});

  std::string text = fmt::format("tenon {}\n", Version()) + folders.Section("Folders searched") +
                     variables.Section("Environment");
  for (const Diagnosis& diagnosis : plugins) text += PluginText(diagnosis);
  text += misnamed.Section(
      "Not used, since a plugin is named libtenon_NAME.so or libtenon_ops_NAME.so");
  text += others.Section("Problems");
  const size_t count = CountProblems();
  return text + (count == 0 ? "\nNo problem found.\n"
                            : fmt::format("\n{} problem{} found.\n", count, count == 1 ? "" : "s"));
}

Json Checkup::ToJson() const {
  const Json::Members variables(surroundings.variables.begin(), surroundings.variables.end());
  return Json::Object({{"ok", CountProblems() == 0},
                       {"version", Version()},
                       {"folders", ListJson(surroundings.folders, FolderJson)},
                       {"environment", Json::Object(variables)},
                       {"plugins", ListJson(plugins, PluginJson)},
                       {"misnamed", surroundings.misnamed},
                       {"problems", problems}});
}

}  // namespace tenon::cli
