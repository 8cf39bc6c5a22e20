// Steps and nodes, as users see them. <tenon/tenon.h> explains the fields.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::core {

inline constexpr int64_t kNoParent = -1;

struct StepInfo {
  std::string name;
  std::string provider;
  std::vector<std::string> nodes;
  const char* kind = "provider";
  int64_t parent = kNoParent;
  std::string body;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string from_memory;
  std::string to_memory;
};

struct NodeInfo {
  struct Operand {
    std::string name;
    std::string type_text;
    bool is_constant = false;
  };

  std::string name;
  std::string domain;
  std::string op_type;
  const char* fate = "provider";
  std::string provider;
  std::string library;
  std::vector<std::string> refusers;
  std::vector<std::string> reasons;
  int64_t parent = kNoParent;
  std::string body;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<size_t> steps;
};

}  // namespace tenon::core
