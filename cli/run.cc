// tenon run
#include <algorithm>
#include <cmath>
#include <set>

#include "commands.h"
#include "error.h"
#include "files.h"
#include "inputs.h"
#include "json.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli {
namespace {

struct RunFlags {
  ModelFlags model;
  InputFlags inputs;
  std::vector<std::string> outputs;  // Names, or lists of them. None means all.
  std::optional<std::string> save;
  int64_t values = 8;  // How many of each output's values to show.
  int64_t top = 0;     // How many of each row's greatest values to show.
};

// A name may hold commas, so a list is split only if it is not itself an output's name, and not
// after a backslash.
std::vector<std::string> NamesIn(const std::string& list, const std::string& model_path) {
  std::vector<std::string> names;
  for (const std::string& piece : Split(list, ",")) {
    if (names.empty() || !names.back().ends_with('\\')) {
      names.push_back(piece);
    } else {
      names.back().back() = ',';
      names.back() += piece;
    }
  }
  if (names.size() == 1) return names;
  const ModelInfo model = InspectModel(model_path);
  if (std::ranges::count(model.outputs, list, &ArgumentInfo::name) > 0) return {list};
  return names;
}

bool IsOrdered(const Array& array) {
  return KindOf(array.type) != Kind::kString && KindOf(array.type) != Kind::kComplex;
}

struct Statistics {
  int64_t nan_count = 0;
  int64_t count = 0;  // Of the other values, which the rest describes.
  Number min = INFINITY;
  Number max = -INFINITY;
  Number sum = 0;

  explicit Statistics(const Array& array) {
    const int64_t scalars = array.type == ElementType::kString ? 0 : array.length();
    for (int64_t i = 0; i < scalars; ++i) {
      const Number value = array.Get(i);
      if (std::isnan(value)) {
        ++nan_count;
      } else if (IsOrdered(array)) {
        ++count;
        min = std::min(min, value);
        max = std::max(max, value);
        sum += value;
      }
    }
  }

  double mean() const { return static_cast<double>(sum / count); }
};

struct Ranked {
  int64_t index;
  Number value;
};

// The greatest values of each row. Ties go to the lower index, and NaN comes last.
std::vector<std::vector<Ranked>> TopOfRows(const Array& array, int64_t top) {
  if (top == 0 || !IsOrdered(array)) return {};
  // Convolutional classifiers end in [batch, classes, 1, 1].
  Shape shape = array.shape;
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  const int64_t length = shape.empty() ? 1 : shape.back();
  const auto precedes = [](const Ranked& a, const Ranked& b) {
    if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(b.value);
    return a.value > b.value || (!(a.value < b.value) && a.index < b.index);
  };
  std::vector<std::vector<Ranked>> rows;
  for (int64_t start = 0; start < ElementCount(shape); start += length) {
    std::vector<Ranked> row(length);
    for (int64_t i = 0; i < length; ++i) row[i] = {i, array.Get(start + i)};
    const auto end = row.begin() + std::min(top, length);
    std::partial_sort(row.begin(), end, row.end(), precedes);
    rows.emplace_back(row.begin(), end);
  }
  return rows;
}

// The first `count` of a tensor's values, a sequence's members or a map's [key, value] pairs.
std::vector<Json> FirstValues(const Array& array, int64_t count) {
  std::vector<Json> values;
  for (int64_t i = 0; i < std::min(count, array.length()); ++i) {
    if (array.kind == ValueKind::kMap) {
      values.emplace_back(
          std::vector{Json::Element(array.items[0], i), Json::Element(array.items[1], i)});
    } else {
      values.push_back(array.is_tensor() ? Json::Element(array, i) : Json::Whole(array.items[i]));
    }
  }
  return values;
}

Json OutputJson(const NamedArray& output, const RunFlags& flags) {
  const Array& array = output.array;
  Json::Members members = Json::Heading(output.name, array);
  if (array.is_tensor()) {
    const Statistics statistics(array);
    const bool any = statistics.count > 0;
    members.insert(members.end(),
                   {{"min", any ? Json::Scalar(array.type, statistics.min) : nullptr},
                    {"max", any ? Json::Scalar(array.type, statistics.max) : nullptr},
                    {"mean", any ? Json(statistics.mean()) : nullptr},
                    {"nan_count", statistics.nan_count}});
  }
  members.emplace_back("values", FirstValues(array, flags.values));
  if (flags.top == 0 || !array.is_tensor()) return Json::Object(members);
  std::vector<std::vector<Json>> rows;
  for (const std::vector<Ranked>& row : TopOfRows(array, flags.top)) {
    rows.emplace_back();
    for (const auto& [index, value] : row) {
      rows.back().push_back(
          Json::Object({{"index", index}, {"value", Json::Scalar(array.type, value)}}));
    }
  }
  members.emplace_back("top", rows);
  return Json::Object(members);
}

std::string ShortText(ElementType type, Number value) {
  if (IsIntegral(type) || !std::isfinite(value)) return ExactText(type, value);
  return fmt::format("{:.6g}", static_cast<double>(value));
}

std::string ElementText(const Array& array, int64_t index) {
  if (array.type == ElementType::kString) return Quoted(array.strings[index]);
  return ShortText(array.type, array.Get(index));
}

// The first `count` of a tensor's values, a sequence's members or a map's entries, on one line.
std::string ValuesText(const Array& array, int64_t count) {
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(count, array.length()); ++i) {
    values.push_back(array.is_tensor() ? ElementText(array, i)
                     : array.kind == ValueKind::kSequence
                         ? Describe(array.items[i])
                         : ElementText(array.items[0], i) + ": " + ElementText(array.items[1], i));
  }
  if (!values.empty() && count < array.length()) values.emplace_back("...");
  return Join(values);
}

// A sequence's members get a row each.
Table ContainerTable(const Array& array, int64_t count) {
  Table table(array.kind == ValueKind::kMap ? "<<" : "<<<");
  if (array.kind == ValueKind::kMap) {
    if (std::min(count, array.length()) > 0) table.Add({"values", ValuesText(array, count)});
    return table;
  }
  for (int64_t i = 0; i < std::min(count, array.length()); ++i) {
    table.Add({std::to_string(i), Describe(array.items[i]), ValuesText(array.items[i], count)});
  }
  return table;
}

Table TensorTable(const Array& array, const RunFlags& flags) {
  const Statistics statistics(array);
  Table table("<<");
  if (statistics.count > 0) {
    table.Add({"min", ShortText(array.type, statistics.min)});
    table.Add({"max", ShortText(array.type, statistics.max)});
    table.Add({"mean", ShortText(ElementType::kFloat64, statistics.mean())});
  }
  if (statistics.nan_count > 0) {
    table.Add({"NaN", fmt::format("{} of {}", statistics.nan_count, array.length())});
  }
  if (std::min(flags.values, array.length()) > 0)
    table.Add({"values", ValuesText(array, flags.values)});
  int64_t row_index = 0;
  for (const std::vector<Ranked>& row : TopOfRows(array, flags.top)) {
    std::vector<std::string> items;
    items.reserve(row.size());
    for (const auto& [index, value] : row) {
      items.push_back(fmt::format("{} ({})", index, ShortText(array.type, value)));
    }
    table.Add({fmt::format("top of row {}", row_index++), Join(items)});
  }
  return table;
}

std::string OutputText(const NamedArray& output, const RunFlags& flags) {
  const Array& array = output.array;
  const Table table =
      array.is_tensor() ? TensorTable(array, flags) : ContainerTable(array, flags.values);
  return fmt::format("\nOutput {}  {}\n{}", Printable(output.name), Describe(array),
                     table.Text("  "));
}

std::string RunOnce(const RunFlags& flags, bool json) {
  Inputs inputs(flags.inputs, flags.model.MemoryLimit());
  if (flags.save) CheckSavePath(*flags.save, 1);
  std::vector<std::string> names;
  auto add_if_new = [&names, known = std::set<std::string>()](const std::string& name) mutable {
    if (known.insert(name).second) names.push_back(name);
  };
  for (const std::string& list : flags.outputs) {
    for (const std::string& name : NamesIn(list, flags.model.path)) add_if_new(name);
  }
  SessionOptions options;
  for (const std::string& name : names) options.AddOutput(name);
  const Session session = OpenSession(flags.model, std::move(options));
  if (names.empty()) {
    for (const ArgumentInfo& output : session.info().outputs) add_if_new(output.name);
  }
  if (flags.save) CheckSavePath(*flags.save, names.size());
  inputs.Gather(session.info());

  std::vector<NamedArray> outputs;
  for (Value& result : session.Run(inputs.values(), names)) {
    const std::string& name = names[outputs.size()];
    outputs.push_back({name, In("output " + Quoted(name), [&] { return ToArray(result); })});
    result = Value();
  }
  std::vector<std::string> saved;
  if (flags.save) saved = Save(*flags.save, outputs);

  if (json) {
    std::vector<Json> summaries;
    summaries.reserve(outputs.size());
    for (const NamedArray& output : outputs) summaries.push_back(OutputJson(output, flags));
    return Json::Object({{"model", flags.model.path},
                         {"providers", session.providers()},
                         {"inputs", inputs.ToJson()},
                         {"outputs", summaries},
                         {"saved", saved}})
        .Line();
  }
  std::string text = Headline(flags.model, session) + '\n' + inputs.Section();
  for (const NamedArray& output : outputs) text += OutputText(output, flags);
  Table files("<");
  for (const std::string& path : saved) files.Add({path});
  return text + files.Section("Saved");
}

}  // namespace

Outcome Run(CommandLine& line) {
  RunFlags flags;
  AddModelFlags(line, flags.model);
  AddInputFlags(line, flags.inputs);
  line.Group("Outputs");
  line.AddRepeated("--outputs", flags.outputs, "NAME,...",
                   "Outputs, or any values inside the model (default: all outputs)");
  line.AddOptional("-o,--save", flags.save, "PATH",
                   "Save to a .npz, .npy, .json or .pb file, or to a folder/");
  line.AddCount("--values", flags.values, 0, "Show each output's first N values (default 8)");
  line.AddCount("--top", flags.top, 1, "Show the K greatest values of each row, with their indices")
      .Form("K");
  line.Footer(
      "Examples:\n"
      "  tenon run resnet.onnx image.npy --top 5\n"
      "  tenon run bert.onnx -i input_ids=ids.json -i attention_mask=mask.npy -o out.npz\n"
      "  tenon run bert.onnx --random --dim length=128");
  line.Parse();
  return {RunOnce(flags, line.json())};
}

}  // namespace tenon::cli
