// The self-test's models, of one node each.
#pragma once

#include <string>
#include <vector>

#include "array.h"

namespace tenon::cli {

struct Sample {
  std::string op_type;
  std::string model;  // Serialised. Its input is "x".
  Array input;
  Array answer;  // From the operator's definition.
};

std::vector<Sample> MakeSamples();

}  // namespace tenon::cli
