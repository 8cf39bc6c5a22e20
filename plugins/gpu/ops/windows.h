// What the steps of convolutions and pools share.
#pragma once

#include "gpu/kernels/images.h"
#include "gpu/ops/families.h"
#include "kit/window.h"

namespace tenon::gpu {

// Fails unless the first or the second input shows that the images have few enough axes.
Status AcceptImages(const TenonNode& node);

// Which layout a step's images have.
struct ImageLayout {
  bool channels_last;

  // The shape of the first input, as ONNX would have it.
  Shape InputShape(const PrepareContext& context) const;
  // Sets the shape of the first output.
  Result<Windows> Place(PrepareContext& context, const kit::Window& window,
                        bool is_transposed) const;
};

}  // namespace tenon::gpu
