#include "session/streams.h"

#include <algorithm>

namespace tenon::core {

Result<void*> Streams::Use(MemoryId memory) {
  Lane& lane = lanes_[memory];
  if (!lane.is_open) {
    TENON_TRY(lane.stream, memories_.device(memory).CreateStream());
    lane.is_open = true;
  }
  lane.is_busy = true;
  return lane.stream.get();
}

Result<FaultRecord*> Streams::UseFaultRecord(MemoryId memory) {
  TENON_TRY(void* const stream, Use(memory));
  FaultRecord& faults = lanes_[memory].faults;
  if (!faults.is_open()) TENON_CHECK(faults.Open(memories_, memory, stream));
  return &faults;
}

Status Streams::Copy(MemoryId to, void* destination, MemoryId from, const void* source,
                     size_t size) {
  return Queue(to, destination, from, source, size, {});
}

Status Streams::Queue(MemoryId to, void* destination, MemoryId from, const void* source,
                      size_t size, const Value& host_side) {
  if (size == 0) return {};
  const bool fills_host = to == kHostMemory;
  const MemoryId memory = fills_host ? from : to;
  const Device& device = memories_.device(memory);
  TENON_TRY(void* const stream, Use(memory));
  if (to == from) return device.Copy(stream, TENON_COPY_ON_DEVICE, destination, source, size);

  const void* const start = fills_host ? destination : source;
  TENON_CHECK(Await(start, size, fills_host));
  // Noted first, since nothing may fail between queueing a copy and knowing of it.
  pending_.push_back({.device = memory,
                      .start = reinterpret_cast<uintptr_t>(start),
                      .size = size,
                      .fills_host = fills_host,
                      .kept_alive = host_side});
  TENON_CHECK(device.Copy(stream, fills_host ? TENON_COPY_TO_HOST : TENON_COPY_TO_DEVICE,
                          destination, source, size));
  return device.has_events() ? Record(pending_.back()) : Status();
}

Status Streams::Record(Pending& copy) {
  const Device& device = memories_.device(copy.device);
  Lane& lane = lanes_[copy.device];
  if (lane.idle_events.empty()) {
    lane.idle_events.reserve(pending_.size());  // So that retiring needs no memory.
    TENON_TRY(copy.event, device.CreateEvent());
  } else {
    copy.event = std::move(lane.idle_events.back());
    lane.idle_events.pop_back();
  }
  TENON_CHECK(device.RecordEvent(lane.stream.get(), copy.event.get()));
  copy.has_event = true;
  return {};
}

Status Streams::Copy(const Value& destination, const Value& source) {
  TENON_TRY(const MemoryId to, memories_.Find(destination.location()));
  TENON_TRY(const MemoryId from, memories_.Find(source.location()));
  const size_t size = source.byte_size();
  if (to == kHostMemory && from == kHostMemory) {
    TENON_CHECK(BeforeHostReads(source.data(), size));
    TENON_CHECK(BeforeHostWrites(destination.data(), size));
    destination.CopyElementsFrom(source.data());
    return {};
  }
  if (to != from && to != kHostMemory && from != kHostMemory) {
    TENON_TRY(const Value on_host, Clone(source, kHostMemory));
    return Copy(destination, on_host);
  }
  return Queue(to, destination.data(), from, source.data(), size,
               to == kHostMemory ? destination : source);
}

Result<Value> Streams::Clone(const Value& value, MemoryId memory) {
  if (!value.holds_numbers()) return value.Clone();
  TENON_TRY(Value copy, Value::Allocate(value.type(), value.shape(), memories_.allocator(memory)));
  TENON_CHECK(Copy(copy, value));
  return copy;
}

Result<Value> Streams::Bring(const Value& value, MemoryId memory) {
  if (!value.holds_numbers() || value.location() == memories_.location(memory)) return value;
  return Clone(value, memory);
}

Result<Value> Streams::Retain(const Value& value) {
  if (!value.is_borrowed()) return value.Retain();
  TENON_TRY(const MemoryId memory, memories_.Find(value.location()));
  return Clone(value, memory);
}

Result<Value> Streams::Fetch(const Value& value) {
  TENON_TRY(Value on_host, Bring(value, kHostMemory));
  TENON_CHECK(BeforeHostReads(on_host.data(), on_host.byte_size()));
  return on_host;
}

Status Streams::Await(const void* start, size_t size, bool writes) {
  const auto first = reinterpret_cast<uintptr_t>(start);
  // Newest first, since a wait also completes what is older on that stream.
  for (size_t count = pending_.size(); count > 0 && size > 0;) {
    const Pending& copy = pending_[count - 1];
    const bool overlaps =
        first < copy.start ? copy.start - first < size : first - copy.start < copy.size;
    if (!overlaps || !(writes || copy.fills_host)) {
      --count;
      continue;
    }
    const Device& device = memories_.device(copy.device);
    const Status status = copy.has_event ? device.WaitForEvent(copy.event.get())
                                         : device.Synchronize(lanes_[copy.device].stream.get());
    if (!status.ok()) return status.In("waiting for {}", device.location().Describe());
    Retire(copy.device, copy.has_event ? count : pending_.size());
    count = pending_.size();
  }
  return {};
}

void Streams::Retire(MemoryId device, size_t count) {
  size_t kept = 0;
  for (size_t i = 0; i < pending_.size(); ++i) {
    Pending& copy = pending_[i];
    if (i >= count || copy.device != device) {
      if (kept != i) pending_[kept] = std::move(copy);
      ++kept;
    } else if (copy.has_event) {
      lanes_[device].idle_events.push_back(std::move(copy.event));
    }
  }
  pending_.resize(kept);
}

Status Streams::DrainLane(MemoryId memory) {
  const Device& device = memories_.device(memory);
  FaultRecord& faults = lanes_[memory].faults;
  void* const stream = lanes_[memory].stream.get();
  Status read = faults.is_open() ? faults.QueueRead(device, stream) : Status();
  const Status waited = device.Synchronize(stream);
  Retire(memory, pending_.size());
  Status reported = faults.Take(device, stream);
  if (!waited.ok()) return waited.In("waiting for {}", device.location().Describe());
  return read.ok() ? std::move(reported) : std::move(read);
}

Status Streams::Drain() {
  Status first_failure;
  for (MemoryId memory = 1; memory < lanes_.size(); ++memory) {
    if (!std::exchange(lanes_[memory].is_busy, false)) continue;
    Status status;
    try {
      status = DrainLane(memory);
    } catch (...) {
      status = StatusFromException();
    }
    if (first_failure.ok()) first_failure = std::move(status);
  }
  return first_failure;
}

Status CopyTensorNow(const Value& destination, const Value& source) {
  Memories memories;
  for (const Value* tensor : {&destination, &source}) {
    if (tensor->location().is_host()) continue;
    TENON_TRY(auto device, Device::FindOpen(tensor->location()));
    memories.Add(std::move(device));
  }
  Streams streams(memories);
  TENON_CHECK(streams.Copy(destination, source));
  return streams.Drain();
}

}  // namespace tenon::core
