// Packing a weight on the session's threads.
#pragma once

#include <tenon/plugin/builder.h>

#include "cpu/kernels/gemm.h"

namespace tenon::cpu {

// Calls pack(first column, count) for runs of whole panels, from any thread.
template <class F>
Status PackByColumns(const plugin::Builder& builder, Isa isa, int64_t depth, int64_t columns,
                     F pack) {
  constexpr int64_t kElementsWorthAThread = 1 << 16;
  const int64_t run = RoundUp(CeilDiv(kElementsWorthAThread, depth + 1), PanelWidth(isa));
  return builder.pool().For(CeilDiv(columns, run), [&](int64_t part, int64_t) {
    pack(part * run, std::min(run, columns - part * run));
  });
}

}  // namespace tenon::cpu
