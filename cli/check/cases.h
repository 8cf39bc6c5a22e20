// Cases in the layout of ONNX's backend tests: a folder with model.onnx, test_data_set_*/ folders
// of input_N.pb and output_N.pb, and perhaps tolerances in data.json.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "array.h"
#include "compare.h"

namespace tenon::cli::check {

inline constexpr const char* kSeveralOperators = "(several)";

// What is known of a case before it is read.
struct Case {
  std::string name;  // Its folder's, without "test_"; or the folder's path, if that is taken.
  std::string folder;
  std::vector<std::string> operators;  // Sorted. Constant counts only if it is alone.

  bool Has(const std::string& op) const;
  // Its only operator, or else kSeveralOperators.
  std::string Group() const;
  // Of its first data set's files.
  int64_t DataSize() const;
};

// Whether a pattern, in which `*` and `?` are wildcards, matches the whole name.
bool Matches(const std::string& pattern, const std::string& name);

// ONNX's own cases, as installed beside this program.
std::string InstalledCases();

// The cases in or below the folders, by name. With patterns, only those that one of them matches.
std::vector<Case> FindCases(std::span<const std::string> folders,
                            std::span<const std::string> patterns);

using Feeds = std::vector<NamedArray>;

struct DataSet {
  Feeds inputs;
  std::vector<NamedArray> outputs;
};

// A model, with inputs and the right answers to them.
struct Exercise {
  std::string model;
  std::string folder;              // Of its external data.
  std::vector<DataSet> data_sets;  // At least one.
  Tolerance tolerance;
  std::vector<std::string> operators;
  // The tensors after the first input. The node cases feed weights, axes and shapes as inputs,
  // which real models hold as constants.
  std::vector<std::string> weights;

  const DataSet& data() const { return data_sets[0]; }
  // With those of the first data set in the model.
  Exercise WithConstantWeights() const;
};

Exercise ReadCase(const Case& source);

// The whole of a file.
std::string ReadFile(const std::string& path);

}  // namespace tenon::cli::check
