// Sparse tensors. The core computes on dense ones, so they are converted at a run's ends.
#pragma once

#include "api.h"

namespace tenon::capi {

struct SparseTensor {
  ElementType type;
  Shape dense_shape;
  std::shared_ptr<core::Allocator> allocator;  // Null if it lies in the program's memory.
  OrtSparseFormat format = ORT_SPARSE_UNDEFINED;
  core::Value values;
  std::vector<core::Value> indices;  // One, or for CSR the inner and then the outer.
};

// What the core is to read for that input of the model.
Result<core::Value> InputFor(const OrtSession& session, std::string_view name,
                             const OrtValue& value);
// What the program gets for that output. One that the model declares sparse has COO's flat indices.
Result<OrtValue> OutputOf(const OrtSession& session, std::string_view name, core::Value value);

}  // namespace tenon::capi
