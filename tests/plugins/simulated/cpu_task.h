// Runs one of the CPU provider's tasks on the device's memory.
#pragma once

#include <tenon/plugin/step.h>

#include <memory>
#include <string>
#include <vector>

#include "monitor.h"

namespace tenon::simulated {

// A step that the CPU added, and where the host puts its operands.
struct CpuStep {
  CpuStep(const TenonStep& step, std::shared_ptr<const TenonProvider> owner)
      : abi(step), provider(std::move(owner)) {}
  CpuStep(const CpuStep&) = delete;
  ~CpuStep() {
    if (abi.release != nullptr) abi.release(abi.state);
  }

  const TenonStep abi;  // Its name and lists are gone.
  const std::shared_ptr<const TenonProvider> provider;
  std::string label;
  int32_t device = 0;
  std::shared_ptr<Monitor> monitor;
  std::vector<bool> input_on_device;
  std::vector<bool> output_on_device;
  // It gives the host its shapes, or touches strings or containers, which cannot wait in a queue.
  bool blocks = false;
  bool is_wrong = false;
  bool makes_nan = false;
};

// Owns `task`.
plugin::Task OnDevice(std::shared_ptr<const CpuStep> step, const TenonTask& task);

// The functions that such a task calls, and those of the pool that it gets.
void AddRunFunctions(TenonHost& host);

// The CPU's TenonThreadPool is the wrapper's handle to the session's.
inline TenonThreadPool* Lend(plugin::ThreadPool& pool) {
  return reinterpret_cast<TenonThreadPool*>(&pool);
}

}  // namespace tenon::simulated
