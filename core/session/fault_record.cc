#include "session/fault_record.h"

#include <algorithm>
#include <utility>

namespace tenon::core {
namespace {

Status Describe(const TenonFault& fault) {
  switch (fault.kind) {
    case TENON_FAULT_OUT_OF_RANGE:
      if (fault.high < fault.low) {
        return InvalidArgument("input {}: cannot find {} on an empty axis", fault.input,
                               fault.found);
      }
      return InvalidArgument("input {}: expected numbers from {} to {}, found {}", fault.input,
                             fault.low, fault.high, fault.found);
    case TENON_FAULT_DIVISION_BY_ZERO:
      return InvalidArgument("integer division by zero");
    default:
      return InvalidArgument("the device found bad input, of kind {}", fault.kind);
  }
}

}  // namespace

Status FaultRecord::Open(const Memories& memories, MemoryId memory, void* stream) {
  TENON_TRY(on_device_, Buffer::Allocate(sizeof(TenonFault), memories.allocator(memory)));
  Status cleared = QueueClear(memories.device(memory), stream);
  if (!cleared.ok()) on_device_ = {};
  return cleared;
}

uint32_t FaultRecord::Enrol(size_t listing_id, const std::string& label) {
  labels_.resize(std::max(labels_.size(), listing_id + 1));
  labels_[listing_id] = &label;
  return listing_id + 1;
}

Status FaultRecord::QueueRead(const Device& device, void* stream) {
  return device.Copy(stream, TENON_COPY_TO_HOST, &on_host_, address(), sizeof(TenonFault));
}

Status FaultRecord::Take(const Device& device, void* stream) {
  const TenonFault fault = std::exchange(on_host_, {});
  if (fault.reporter == 0) return {};
  TENON_CHECK(QueueClear(device, stream));
  TENON_CHECK(device.Synchronize(stream));
  const size_t id = fault.reporter - 1;
  if (id < labels_.size() && labels_[id] != nullptr) return Describe(fault).In("{}", *labels_[id]);
  return Misuse("a fault was reported under the number {}, which no step has", fault.reporter);
}

Status FaultRecord::QueueClear(const Device& device, void* stream) const {
  static constexpr TenonFault kNone{};
  return device.Copy(stream, TENON_COPY_TO_DEVICE, address(), &kNone, sizeof kNone);
}

}  // namespace tenon::core
