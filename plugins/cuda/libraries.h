// cuBLASLt and cuDNN. Each is opened when it is first needed, and our kernels stand in for it.
#pragma once

#include <tenon/plugin/provider.h>

#include "gpu/libraries.h"

namespace tenon::cuda {

struct LibraryOptions {
  enum class Use { kAuto, kOn, kOff };

  static std::vector<plugin::Option> Declare();
  static Result<LibraryOptions> Parse(const plugin::OptionValues& values, int device);

  Use cublas = Use::kAuto;
  Use cudnn = Use::kAuto;
  bool tf32 = false;
  int device = 0;
  std::string folder;  // With its slash. Empty leaves it to the loader.
};

// Fails only for a library that is kOn.
Result<std::unique_ptr<gpu::Libraries>> OpenLibraries(const LibraryOptions& options);

// Empty if both can be loaded. Otherwise the reasons, to follow a device's description.
std::string NoteOnLibraries(const std::string& folder);

// These load a library and check its version. The device must be current for the second of each
// pair.
Status CheckCublas(const std::string& folder);
Result<std::unique_ptr<gpu::Libraries>> OpenCublas(const LibraryOptions& options);
Status CheckCudnn(const std::string& folder);
Result<std::unique_ptr<gpu::Libraries>> OpenCudnn(const LibraryOptions& options);

}  // namespace tenon::cuda
