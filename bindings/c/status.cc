// Statuses, and the checks of arguments that every topic needs.
#include <cstring>

#include "api.h"
#include "base/text.h"

struct OrtStatus {
  OrtErrorCode code;
  const char* message;  // It follows this struct in one allocation, unless the status is shared.
  bool shared;
};

namespace tenon::capi {
namespace {

constinit OrtStatus out_of_memory{ORT_FAIL, "out of memory", true};
constinit OrtStatus unknown_slot{ORT_NOT_IMPLEMENTED,
                                 "this function is newer than the API that Tenon implements", true};

OrtErrorCode ToOrt(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return ORT_INVALID_ARGUMENT;
    case ErrorCode::kNoSuchFile:
      return ORT_NO_SUCHFILE;
    case ErrorCode::kNotAModel:
      return ORT_INVALID_PROTOBUF;
    case ErrorCode::kInvalidModel:
      return ORT_INVALID_GRAPH;
    case ErrorCode::kNotImplemented:
      return ORT_NOT_IMPLEMENTED;
    case ErrorCode::kUnavailable:
      return ORT_EP_FAIL;
    default:
      return ORT_FAIL;
  }
}

}  // namespace

OrtStatus* CreateStatus(OrtErrorCode code, const char* message) noexcept {
  if (message == nullptr) message = "";
  const size_t size = std::strlen(message) + 1;
  auto* const memory = static_cast<char*>(::operator new(sizeof(OrtStatus) + size, std::nothrow));
  if (memory == nullptr) return &out_of_memory;
  std::memcpy(memory + sizeof(OrtStatus), message, size);
  return new (memory) OrtStatus{code, memory + sizeof(OrtStatus), false};
}

OrtErrorCode GetErrorCode(const OrtStatus* status) noexcept {
  return status != nullptr ? status->code : ORT_OK;
}

const char* GetErrorMessage(const OrtStatus* status) noexcept {
  return status != nullptr ? status->message : "";
}

void ReleaseStatus(OrtStatus* status) noexcept {
  if (status != nullptr && !status->shared) ::operator delete(status);
}

// Programs log these messages, which quote names from the model.
OrtStatus* ToOrt(const Status& status) noexcept try {
  if (status.ok()) return nullptr;
  return CreateStatus(ToOrt(status.code()), core::Printable(status.message()).c_str());
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

Status FromOrt(OrtStatus* status) {
  if (status == nullptr) return {};
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, ReleaseStatus);
  for (TenonErrorCode code = TENON_ERROR_FAILED; code <= TENON_ERROR_CANCELLED; ++code) {
    if (ToOrt(ErrorCode{code}) == status->code) return {ErrorCode{code}, status->message};
  }
  return {ErrorCode::kFailed, status->message};
}

OrtStatus* UnknownSlot() noexcept { return &unknown_slot; }

Status RequireArguments(std::string_view function, std::string_view names,
                        std::initializer_list<const void*> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments.begin()[i] != nullptr) continue;
    const std::string_view name = core::Split(names, ',')[i].substr(i > 0 ? 1 : 0);
    return InvalidArgument("{}: argument \"{}\": expected a pointer, found NULL", function, name);
  }
  return {};
}

Status CheckIndex(std::string_view what, size_t index, size_t count) {
  if (index < count) return {};
  return InvalidArgument("{} index: expected less than {}, found {}", what, count, index);
}

Status FillTextBuffer(std::string_view text, char* buffer, size_t& size) {
  const size_t capacity = std::exchange(size, text.size() + 1);
  if (buffer == nullptr) return {};
  if (capacity < size)
    return InvalidArgument("buffer: expected {} bytes, found {}", size, capacity);
  buffer[text.copy(buffer, text.size())] = '\0';
  return {};
}

}  // namespace tenon::capi
