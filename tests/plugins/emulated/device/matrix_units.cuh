// CUDA's own, on the mma.h beside this file. ROCm's is what float32 uses.
#pragma once

#include "cuda/device/matrix_units.cuh"
