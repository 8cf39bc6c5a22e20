// The provider that runs our kernels, for any vendor.
#pragma once

#include "gpu/device.h"
#include "gpu/libraries.h"

namespace tenon::gpu {

std::unique_ptr<plugin::Provider> MakeProvider(std::unique_ptr<Device> device,
                                               std::unique_ptr<Libraries> libraries);
std::vector<plugin::OperatorSupport> ListOperators();

}  // namespace tenon::gpu
