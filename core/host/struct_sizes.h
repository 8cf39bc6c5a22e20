// The size that each struct a plugin writes had in version 1 of the ABI. These never change: a
// field that is added later is read behind TENON_HAS_FIELD.
#pragma once

#include <tenon/plugin.h>

#include "host/calls.h"

namespace tenon::core {

inline Status CheckStructSize(const char* name, const size_t* size, size_t first_size) {
  if (size == nullptr) return Misuse("expected a {}, found null", name);
  if (*size >= first_size) return {};
  return Misuse("{}: expected a struct_size of at least {}, found {}", name, first_size, *size);
}

// CheckStruct fails for null, and for a struct that is too small to be of any version.
#define TENON_FIRST_VERSION_ENDS_WITH(Struct, field)                                   \
  inline Status CheckStruct(const Struct* pointer) {                                   \
    return CheckStructSize(#Struct, pointer ? &pointer->struct_size : nullptr,         \
                           offsetof(Struct, field) + sizeof(decltype(Struct::field))); \
  }

TENON_FIRST_VERSION_ENDS_WITH(TenonDevice, release_recording)
TENON_FIRST_VERSION_ENDS_WITH(TenonDeviceInfo, memory_index)
TENON_FIRST_VERSION_ENDS_WITH(TenonKernel, compile)
TENON_FIRST_VERSION_ENDS_WITH(TenonOperator, kernels)
TENON_FIRST_VERSION_ENDS_WITH(TenonOperatorSupport, element_types)
TENON_FIRST_VERSION_ENDS_WITH(TenonOption, alias)
TENON_FIRST_VERSION_ENDS_WITH(TenonPacking, fill)
TENON_FIRST_VERSION_ENDS_WITH(TenonPlugin, operators)
TENON_FIRST_VERSION_ENDS_WITH(TenonProvider, release)
TENON_FIRST_VERSION_ENDS_WITH(TenonProviderFactory, set_current_device)
TENON_FIRST_VERSION_ENDS_WITH(TenonStep, release_frame_state)
TENON_FIRST_VERSION_ENDS_WITH(TenonTask, scratch_size)
TENON_FIRST_VERSION_ENDS_WITH(TenonType, item)
TENON_FIRST_VERSION_ENDS_WITH(TenonValue, items)
#undef TENON_FIRST_VERSION_ENDS_WITH

}  // namespace tenon::core
