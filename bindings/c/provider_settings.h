// A provider's options as text, which is how plugins get them.
#pragma once

#include "api.h"

namespace tenon::capi {

// A later value replaces an earlier one. After a failure, nothing has changed.
Status Update(Settings& settings, const char* const* keys, const char* const* values, size_t count);
void SetStream(Settings& settings, const void* stream);
// If `arena` is there and has one. A device's own runtime decides how its memory grows.
void SetMemoryLimit(Settings& settings, const OrtArenaCfg* arena);

}  // namespace tenon::capi

struct OrtCANNProviderOptions : tenon::capi::Settings {};
struct OrtCUDAProviderOptionsV2 : tenon::capi::Settings {};
struct OrtDnnlProviderOptions : tenon::capi::Settings {};
struct OrtTensorRTProviderOptionsV2 : tenon::capi::Settings {};
