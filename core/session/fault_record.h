// The host's side of a TenonFault, for one stream.
#pragma once

#include <string>
#include <vector>

#include "host/device.h"

namespace tenon::core {

class FaultRecord {
 public:
  bool is_open() const { return on_device_.data() != nullptr; }
  // Queues the clearing of a new record.
  Status Open(const Memories& memories, MemoryId memory, void* stream);
  TenonFault* address() const { return reinterpret_cast<TenonFault*>(on_device_.data()); }

  // The number under which a step reports. Its label must last as long as runs on the stream do.
  uint32_t Enrol(size_t listing_id, const std::string& label);

  // Once the stream has been waited for after QueueRead, Take gives what was reported, and clears
  // it.
  Status QueueRead(const Device& device, void* stream);
  Status Take(const Device& device, void* stream);

 private:
  Status QueueClear(const Device& device, void* stream) const;

  Buffer on_device_;
  TenonFault on_host_{};
  std::vector<const std::string*> labels_;  // By listing id, which is the number less one.
};

}  // namespace tenon::core
