// How a vendor's tuned libraries take products and convolutions from our kernels.
#pragma once

#include <tenon/plugin/result.h>

#include <memory>

#include "gpu/kernels/products.h"

namespace tenon::gpu {

// One problem, ready for any addresses that are multiples of kAlignment. Any thread may call.
class LibraryCall {
 public:
  static constexpr size_t kAlignment = 16;
  static constexpr size_t kWorkspaceAlignment = 256;

  virtual ~LibraryCall() = default;
  // False if the library turns out not to support it, and has queued nothing.
  virtual Result<bool> Run(Stream stream, const void* x, const void* weights,
                           const Epilogue& epilogue, void* workspace) const = 0;

  size_t workspace_size = 0;
  bool activates = false;  // If not, the epilogue's activation is left to the caller.
};

// Any thread may call. The arguments have no addresses yet, so a tensor that is left out is known
// by its type. A null result leaves the problem to our kernels.
class Libraries {
 public:
  virtual ~Libraries() = default;
  virtual Result<std::unique_ptr<LibraryCall>> Plan(const ProductArgs&) { return nullptr; }
  virtual Result<std::unique_ptr<LibraryCall>> Plan(const ConvolutionArgs&) { return nullptr; }
};

}  // namespace tenon::gpu
