// Finds the steps of a program that can run at the same time.
#pragma once

#include "session/program.h"

namespace tenon::core {

// Reorders the steps and fills Program::waves. For a program in host memory.
void ArrangeInWaves(Program& program);

}  // namespace tenon::core
