// Opaque values: bytes under the name of a type. No operator reads one.
#include "api.h"

namespace tenon::capi {

struct OpaqueValue {
  std::string domain;
  std::string type;
  std::string bytes;
};

Status CreateOpaqueValue(const char* domain, const char* type, const void* data, size_t size,
                         OrtValue** out) {
  TENON_REQUIRE(domain, type, out);
  TENON_REQUIRE_ARRAY(data, size);
  const auto* const bytes = static_cast<const char*>(data);
  *out = new OrtValue{
      .opaque = std::make_shared<OpaqueValue>(OpaqueValue{domain, type, {bytes, bytes + size}})};
  return {};
}

Status GetOpaqueValue(const char* domain, const char* type, const OrtValue* value, void* data,
                      size_t size) {
  TENON_REQUIRE(domain, type, value);
  TENON_REQUIRE_ARRAY(data, size);
  if (!value->opaque)
    return InvalidArgument("expected an opaque value, found one of kind {}", KindOf(*value));
  const OpaqueValue& held = *value->opaque;
  if (held.domain != domain || held.type != type || held.bytes.size() != size) {
    return InvalidArgument("expected opaque({}, {}) of {} bytes, found opaque({}, {}) of {}",
                           domain, type, size, held.domain, held.type, held.bytes.size());
  }
  held.bytes.copy(static_cast<char*>(data), size);
  return {};
}

}  // namespace tenon::capi
