// What the sessions of a process have in common.
#pragma once

#include "api.h"
#include "base/mutex.h"

namespace tenon::capi {

// It ends with the environment's last release. Sessions keep the parts that they use.
struct SharedByEnv {
  struct Allocator {
    std::string memory_name;  // In lower case.
    int memory_id;
    std::shared_ptr<core::Allocator> core;
  };

  std::optional<core::Execution> threads;  // As MakeThreads sets them.
  std::vector<Allocator> allocators;
  std::map<std::string, const TenonPlugin*> provider_libraries;  // By the program's names for them.
  std::optional<std::vector<const OrtEpDevice*>> devices;        // Once they have been asked for.
};

}  // namespace tenon::capi

// As in ONNX Runtime, a process has one, which is counted. No other object needs it to stay.
struct OrtEnv {
  mutable tenon::core::Mutex mutex;
  size_t references = 0;
  mutable tenon::capi::SharedByEnv shared;
};
