// NVIDIA's driver, in the states in which it cannot serve.
#include <cuda.h>

#include "emulated/stand_ins/numbers.h"

using tenon::emulated::HasFault;

CUresult cuDriverGetVersion(int* version) {
  *version = HasFault("old driver") ? 11040 : CUDA_VERSION;
  return HasFault("stub") ? CUDA_ERROR_STUB_LIBRARY : CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  return HasFault("no device") ? CUDA_ERROR_NO_DEVICE : CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
}
CUresult cuCtxGetCurrent(CUcontext*) { return CUDA_ERROR_NOT_INITIALIZED; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_ERROR_NOT_INITIALIZED; }
