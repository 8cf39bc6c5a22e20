// OrtGetApiBase, and the tables that it leads to.
#include <array>

#include "api.h"

#define TENON_TEXT_OF(macro) TENON_QUOTE(macro)
#define TENON_QUOTE(text) #text

namespace tenon::capi {
namespace {

// An unbuilt slot is called with arguments that it does not declare. On the supported systems that
// is harmless: the caller removes them, and integers and pointers return in one register.
template <class R>
TenonUnbuiltSlot AsSlot(R (*function)()) {
  return reinterpret_cast<TenonUnbuiltSlot>(reinterpret_cast<void (*)()>(function));
}

void* DoNothing() { return nullptr; }

// A table, followed by room for what later versions of ONNX Runtime append.
template <class Known, size_t kSpareCount>
struct Padded {
  explicit Padded(const Known& slots) : known(slots) { spare.fill(AsSlot(UnknownSlot)); }

  Known known;
  std::array<TenonUnbuiltSlot, kSpareCount> spare;
};

}  // namespace

#define TENON_NOT_BUILT(name) \
  AsSlot(+[] { return CreateStatus(ORT_NOT_IMPLEMENTED, #name " is not implemented by Tenon"); })

#define TENON_UNBUILT(name) TENON_NOT_BUILT(name)
#define TENON_INERT(name) AsSlot(DoNothing)
#define TENON_SUB_TABLE(name, ...)                          \
  const Ort##name* Get##name() noexcept {                   \
    static const std::array slots{__VA_ARGS__};             \
    static const Padded<decltype(slots), 128> table(slots); \
    return reinterpret_cast<const Ort##name*>(&table);      \
  }
#include "sub_table_slots.inc"
#undef TENON_UNBUILT
#undef TENON_INERT

// As in a build of ONNX Runtime without training.
const OrtTrainingApi* GetTrainingApi(uint32_t /*version*/) noexcept { return nullptr; }

// In ONNX Runtime only DirectML, on Windows, has functions of its own.
Status GetExecutionProviderApi(const char* name, uint32_t /*version*/, const void** out) {
  TENON_REQUIRE(name, out);
  *out = nullptr;
  return InvalidArgument("provider \"{}\" has no functions of its own", name);
}

const char* GetBuildInfoString() noexcept {
  return "Tenon " TENON_VERSION " (" TENON_BUILD_TYPE
         "), with ONNX Runtime's API version " TENON_TEXT_OF(ORT_API_VERSION);
}

namespace {

const OrtApi* GetApi(uint32_t version) noexcept {
  static const Padded<OrtApi, 512> table(OrtApi{
#define TENON_CALL(name, ...) kGuarded<name>,
#define TENON_PLAIN(result, name, ...) name,
#define TENON_UNBUILT(name) TENON_NOT_BUILT(name),
#define TENON_INERT(name) AsSlot(DoNothing),
#include <tenon/ort_api_slots.inc>
  });
  return version >= 1 ? &table.known : nullptr;
}

const char* GetVersionString() noexcept { return "1." TENON_TEXT_OF(ORT_API_VERSION) ".0"; }

}  // namespace
}  // namespace tenon::capi

const OrtApiBase* OrtGetApiBase() {
  static constexpr OrtApiBase kBase{tenon::capi::GetApi, tenon::capi::GetVersionString};
  return &kBase;
}
