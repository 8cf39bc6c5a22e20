// The simulated device as the host sees it. It holds the host to TenonDevice's contracts.
#pragma once

#include <tenon/plugin/provider.h>

#include <cstdlib>
#include <cstring>

#include "hardware.h"

namespace tenon::simulated {

class Device final : public plugin::Device, plugin::Events {
 public:
  struct Settings {
    int32_t index;
    Timing timing;
    bool has_events;
    std::string skip;  // A kind of call that claims success and does nothing.
    std::shared_ptr<Monitor> monitor;
  };

  explicit Device(Settings settings)
      : settings_(std::move(settings)), monitor_(*settings_.monitor) {}
  ~Device() override {
    if (allocations_.get() != 0 || streams_.get() != 0 || events_.get() != 0) {
      monitor_.ReportBreach(Format("leaked {} allocations, {} streams and {} events",
                                   allocations_.get(), streams_.get(), events_.get()));
    }
    monitor_.Note("release");
  }

  const char* memory_name() const override { return "simulated"; }
  int32_t index() const override { return settings_.index; }
  Events* events() override { return settings_.has_events ? this : nullptr; }

  Result<void*> Allocate(size_t size) override {
    if (size > kLargestAllocation) return Status::OutOfMemory();
    TENON_CHECK(monitor_.Call("allocate", std::to_string(size)));
    TENON_TRY(void* address, AllocateMemory(index(), size));
    allocations_.Add(1);
    return address;
  }

  void Free(void* address) noexcept override {
    const Status status = FreeMemory(index(), address);
    if (!status.ok()) return monitor_.ReportBreach("free: " + status.message());
    monitor_.Note("free");
    allocations_.Add(-1);
  }

  Result<void*> CreateStream() override {
    TENON_CHECK(monitor_.Call("create_stream"));
    Timing timing = settings_.timing;
    timing.seed = Scramble(timing.seed) + streams_.Add(1);
    return static_cast<StreamHandle*>(Stream::Open(index(), timing, settings_.monitor).get());
  }

  void ReleaseStream(void* handle) noexcept override {
    const Result<std::shared_ptr<Stream>> stream = StreamOf(handle);
    if (!stream.ok()) return;
    if (!(*stream)->Close())
      monitor_.ReportBreach("a stream was released before its work was done");
    monitor_.Note("release_stream");
    streams_.Add(-1);
  }

  Status Copy(void* handle, TenonCopyDirection direction, void* to, const void* from,
              size_t size) override {
    const bool to_host = direction == TENON_COPY_TO_HOST;
    const bool from_host = direction == TENON_COPY_TO_DEVICE;
    const char* kind = to_host ? "download" : from_host ? "upload" : "copy";
    TENON_TRY(const auto stream, StreamOf(handle));
    TENON_CHECK(monitor_.Call(kind, std::to_string(size)));
    TENON_TRY(to, Side(*stream, to, size, to_host).In("the destination"));
    TENON_TRY(from, Side(*stream, from, size, from_host).In("the source"));
    if (size == 0 || settings_.skip == kind) return {};
    const auto distance = reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
    if (static_cast<size_t>(std::abs(distance)) < size) {
      return monitor_.Breach("a copy overlaps its source");
    }
    stream->Enqueue([=, monitor = settings_.monitor] {
      TENON_CHECK(monitor->Call("late", kind));
      std::memcpy(to, from, size);
      return Status();
    });
    return {};
  }

  Status Synchronize(void* handle) override {
    TENON_TRY(const auto stream, StreamOf(handle));
    Status requested = monitor_.Call("synchronize");
    TENON_CHECK(stream->Wait(stream->end()));
    return requested;
  }

  Status SynchronizeAll() override {
    Stream::RunAll(index());
    return monitor_.Call("synchronize_all");
  }

 private:
  static constexpr size_t kLargestAllocation = size_t{1} << 32;

  struct Event {
    std::shared_ptr<Stream> stream;
    Stream::Position position = 0;
  };

  // Orders no other memory, as Monitor.
  class Count {
   public:
    int64_t Add(int64_t change) { return count_.fetch_add(change, std::memory_order_relaxed); }
    int64_t get() const { return count_.load(std::memory_order_relaxed); }

   private:
    std::atomic<int64_t> count_ = 0;
  };

  Result<void*> CreateEvent() override {
    TENON_CHECK(monitor_.Call("create_event"));
    events_.Add(1);
    return new Event;
  }

  void ReleaseEvent(void* event) noexcept override {
    monitor_.Note("release_event");
    events_.Add(-1);
    delete static_cast<Event*>(event);
  }

  Status RecordEvent(void* handle, void* event) override {
    TENON_TRY(const auto stream, StreamOf(handle));
    TENON_CHECK(monitor_.Call("record_event"));
    *static_cast<Event*>(event) = {stream, stream->end()};
    return {};
  }

  Status WaitForEvent(void* event) override {
    const auto& [stream, position] = *static_cast<const Event*>(event);
    if (stream == nullptr) return monitor_.Breach("a wait for an event that was never recorded");
    TENON_CHECK(monitor_.Call("wait_for_event"));
    return settings_.skip == "wait_for_event" ? Status() : stream->Wait(position);
  }

  Result<std::shared_ptr<Stream>> StreamOf(const void* handle) const {
    if (std::shared_ptr<Stream> stream = Stream::Find(index(), handle)) return stream;
    return monitor_.Breach(Format("expected a stream of device {}", index()));
  }

  // The host memory behind one side of a copy.
  Result<void*> Side(Stream& stream, const void* address, size_t size, bool on_host) const {
    if (!on_host) return stream.Reach(address, size);
    if (!IsDeviceAddress(address)) return const_cast<void*>(address);
    return monitor_.Breach("expected the host's address, found a device's");
  }

  const Settings settings_;
  Monitor& monitor_;
  Count allocations_;
  Count streams_;
  Count events_;
};

}  // namespace tenon::simulated
