// Takes the place of cudnn.cc where cuDNN's headers are not installed.
#include "cuda/libraries.h"

namespace tenon::cuda {

Status CheckCudnn(const std::string&) {
  return Fail(ErrorCode::kUnavailable, "the plugin was built without cuDNN");
}

Result<std::unique_ptr<gpu::Libraries>> OpenCudnn(const LibraryOptions& options) {
  return CheckCudnn(options.folder);
}

}  // namespace tenon::cuda
