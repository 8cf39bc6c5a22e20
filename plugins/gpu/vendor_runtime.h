// The part of gpu/runtime.h that CUDA and HIP spell alike. One file of a plugin includes it, after
// the vendor's header and after defining TENON_VENDOR(Name) as cudaName or hipName,
// and TENON_VENDOR_PREFIX as that prefix in quotes.
#pragma once

#include "gpu/runtime.h"

#define TENON_CALL(function, ...) \
  ::tenon::gpu::runtime::Check(TENON_VENDOR(function)(__VA_ARGS__), TENON_VENDOR_PREFIX #function)

namespace tenon::gpu::runtime {
namespace {

auto StreamOf(Stream stream) { return static_cast<TENON_VENDOR(Stream_t)>(stream); }
auto EventOf(void* event) { return static_cast<TENON_VENDOR(Event_t)>(event); }
auto GraphOf(void* recording) { return static_cast<TENON_VENDOR(GraphExec_t)>(recording); }

}  // namespace

Result<Stream> CreateStream() {
  TENON_VENDOR(Stream_t) stream = nullptr;
  TENON_CHECK(TENON_CALL(StreamCreateWithFlags, &stream, TENON_VENDOR(StreamNonBlocking)));
  return stream;
}

Status ReleaseStream(Stream stream) { return TENON_CALL(StreamDestroy, StreamOf(stream)); }

Status Copy(Stream stream, TenonCopyDirection direction, void* destination, const void* source,
            size_t size) {
  auto kind = TENON_VENDOR(MemcpyDeviceToDevice);
  if (direction == TENON_COPY_TO_DEVICE) kind = TENON_VENDOR(MemcpyHostToDevice);
  if (direction == TENON_COPY_TO_HOST) kind = TENON_VENDOR(MemcpyDeviceToHost);
  return TENON_CALL(MemcpyAsync, destination, source, size, kind, StreamOf(stream));
}

Status Synchronize(Stream stream) { return TENON_CALL(StreamSynchronize, StreamOf(stream)); }
Status SynchronizeAll() { return TENON_CALL(DeviceSynchronize, ); }

Result<void*> CreateEvent() {
  TENON_VENDOR(Event_t) event = nullptr;
  TENON_CHECK(TENON_CALL(EventCreateWithFlags, &event, TENON_VENDOR(EventDisableTiming)));
  return event;
}

Status ReleaseEvent(void* event) { return TENON_CALL(EventDestroy, EventOf(event)); }

Status RecordEvent(Stream stream, void* event) {
  return TENON_CALL(EventRecord, EventOf(event), StreamOf(stream));
}

Status WaitForEvent(void* event) { return TENON_CALL(EventSynchronize, EventOf(event)); }

Status OrderAfter(Stream stream, void* event) {
  return TENON_CALL(StreamWaitEvent, StreamOf(stream), EventOf(event), 0);
}

// In the other modes, a recording forbids allocation: on this thread, or even on all.
Status BeginRecording(Stream stream) {
  return TENON_CALL(StreamBeginCapture, StreamOf(stream), TENON_VENDOR(StreamCaptureModeRelaxed));
}

Result<void*> EndRecording(Stream stream) {
  TENON_VENDOR(Graph_t) graph = nullptr;
  TENON_CHECK(TENON_CALL(StreamEndCapture, StreamOf(stream), &graph));
  TENON_VENDOR(GraphExec_t) executable = nullptr;
  Status made = TENON_CALL(GraphInstantiate, &executable, graph, nullptr, nullptr, 0);
  Status destroyed = TENON_CALL(GraphDestroy, graph);
  if (!made.ok()) return made;
  if (destroyed.ok()) return executable;
  TENON_CHECK(ReleaseRecording(executable));
  return destroyed;
}

Status Replay(Stream stream, void* recording) {
  return TENON_CALL(GraphLaunch, GraphOf(recording), StreamOf(stream));
}

Status ReleaseRecording(void* recording) {
  return TENON_CALL(GraphExecDestroy, GraphOf(recording));
}

}  // namespace tenon::gpu::runtime
