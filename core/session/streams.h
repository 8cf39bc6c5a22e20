// The order of work between the host and the devices, for one run at a time.
#pragma once

#include <vector>

#include "host/device.h"
#include "memory/value.h"
#include "session/fault_record.h"

namespace tenon::core {

// Has a stream for each device. Copies are only queued, so that the host and the devices work at
// the same time. In return, whoever is about to touch host memory says so first, and then waits for
// just those copies that are in the way.
class Streams {
 public:
  // Borrows `memories`.
  explicit Streams(const Memories& memories) : memories_(memories), lanes_(memories.size()) {}
  ~Streams() { static_cast<void>(Drain()); }

  const Memories& memories() const { return memories_; }

  // For a device's memory: the stream, on which the caller is about to queue work.
  Result<void*> Use(MemoryId memory);
  // From the first call on, each Drain reads it.
  Result<FaultRecord*> UseFaultRecord(MemoryId memory);

  // Between the host and a device, or within one device. The host's side must live until it has
  // been waited for.
  Status Copy(MemoryId to, void* destination, MemoryId from, const void* source, size_t size);
  // Between tensors of one type and size, in any two memories. It keeps them alive as needed.
  Status Copy(const Value& destination, const Value& source);

  // A copy that shares nothing. A value that is no tensor of numbers stays on the host.
  Result<Value> Clone(const Value& value, MemoryId memory);
  // The value itself if it lies in `memory`, and otherwise a copy.
  Result<Value> Bring(const Value& value, MemoryId memory);
  // As Value::Retain, in any memory.
  Result<Value> Retain(const Value& value);
  // The value in host memory, ready to be read.
  Result<Value> Fetch(const Value& value);

  bool has_copies_pending() const { return !pending_.empty(); }
  Status BeforeHostReads(const void* start, size_t size) { return Await(start, size, false); }
  Status BeforeHostWrites(const void* start, size_t size) { return Await(start, size, true); }
  // Waits until the host may read all of its memory.
  Status AwaitDownloads() { return Await(nullptr, SIZE_MAX, false); }
  // Waits until the host may also overwrite and free all of it.
  Status AwaitCopies() { return Await(nullptr, SIZE_MAX, true); }
  // Waits for all work, and reports any bad input that it found. Even after a failure, none is
  // left.
  Status Drain();

 private:
  struct Lane {
    bool is_open = false;
    bool is_busy = false;
    Device::Stream stream;
    std::vector<Device::Event> idle_events;
    FaultRecord faults;
  };

  // A copy to or from the host that nobody has waited for.
  struct Pending {
    MemoryId device;
    uintptr_t start;  // Of the host's side.
    size_t size;
    bool fills_host;
    bool has_event = false;
    Device::Event event;
    Value kept_alive;
  };

  Status Queue(MemoryId to, void* destination, MemoryId from, const void* source, size_t size,
               const Value& host_side);
  Status Record(Pending& copy);
  Status DrainLane(MemoryId memory);
  Status Await(const void* start, size_t size, bool writes);
  // Forgets that device's copies among the first `count`.
  void Retire(MemoryId device, size_t count);

  const Memories& memories_;
  std::vector<Lane> lanes_;       // By MemoryId.
  std::vector<Pending> pending_;  // Oldest first.
};

// Copies between tensors of one type and shape, wherever they lie. It is complete on return.
Status CopyTensorNow(const Value& destination, const Value& source);

}  // namespace tenon::core
