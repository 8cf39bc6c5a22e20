// How kernels read the lengths of samples.
#pragma once

#include "gpu/kernels/attention.h"
#include "gpu/kernels/elements.cuh"

namespace tenon::gpu {

// A sample whose length is at fault counts as empty.
TENON_DEVICE int64_t LengthOf(const Lengths& lengths, int64_t sample, Fault fault) {
  const int64_t number = LoadInteger(lengths.numbers, sample);
  const bool is_valid = ExpectWithin(fault, lengths.input, number, lengths.least, lengths.most);
  return is_valid ? number + lengths.addend : 0;
}

}  // namespace tenon::gpu
