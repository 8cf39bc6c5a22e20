// Threads that share one line of a tensor: a single one, a warp, or a whole block.
#pragma once

#include "gpu/kernels/elements.cuh"

namespace tenon::gpu {

enum class TeamKind { kThread, kWarp, kBlock };

// Lines that are not dense lie side by side, and neighbouring threads read those best.
inline TeamKind TeamFor(int64_t lines, int64_t length, bool is_dense) {
  if (length <= 8 || (!is_dense && (length <= 64 || lines >= 8192))) return TeamKind::kThread;
  return length <= 1024 || lines >= 4096 ? TeamKind::kWarp : TeamKind::kBlock;
}

template <class Args>
struct Teamwork {
  TeamKind kind;
  Args args;
};

// The value of the lane whose number differs in the bits of `mask`. The whole warp must call.
template <class T>
TENON_DEVICE T Exchange(T value, int mask) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  };
  auto words = BitCast<Words>(value);
  TENON_UNROLL
  for (uint32_t& word : words.at) word = ShuffleXor(word, mask);
  return BitCast<T>(words);
}

struct Team {
  TENON_DEVICE explicit Team(TeamKind kind)
      : size(kind == TeamKind::kThread ? 1 : (kind == TeamKind::kWarp ? WarpSize() : kThreads)),
        rank(ThreadIndex() % size) {}

  TENON_DEVICE int64_t index() const { return GridIndex() / size; }
  TENON_DEVICE int64_t count() const { return GridSize() / size; }

  // Gives each member the combination of all their values. `combine` must be commutative.
  template <class T, class F>
  TENON_DEVICE T All(T value, F combine) const {
    for (int mask = Min(size, WarpSize()) / 2; mask > 0; mask /= 2) {
      value = combine(value, Exchange(value, mask));
    }
    if (size < kThreads) return value;
    constexpr int kNarrowestWarp = 32;
    auto& of_warps = Shared<T[kThreads / kNarrowestWarp]>();
    if (rank % WarpSize() == 0) of_warps[rank / WarpSize()] = value;
    SyncBlock();
    value = of_warps[0];
    for (int warp = 1; warp < kThreads / WarpSize(); ++warp) value = combine(value, of_warps[warp]);
    SyncBlock();
    return value;
  }
  TENON_DEVICE float Sum(float value) const {
    return All(value, [](float a, float b) { return a + b; });
  }
  // It passes over NaN.
  TENON_DEVICE float Largest(float value) const {
    return All(value, [](float a, float b) { return fmaxf(a, b); });
  }

  int size;
  int rank;  // This thread's, within the team.
};

// A LineKernel has a static Run(const Args&, const Team&, int64_t line), and Args a line_count().
template <class LineKernel>
struct EachLine {
  template <class Args>
  TENON_DEVICE static void Run(const Teamwork<Args>& work) {
    const Team team(work.kind);
    for (int64_t line = team.index(); line < work.args.line_count(); line += team.count()) {
      LineKernel::Run(work.args, team, line);
    }
  }
};

template <class LineKernel, class Args>
Error LaunchTeams(Stream stream, TeamKind kind, const Args& args) {
  // Where warps are wider than this, each takes several lines.
  const int size = kind == TeamKind::kThread ? 1 : (kind == TeamKind::kWarp ? 32 : kThreads);
  return LaunchBlocks<EachLine<LineKernel>>(stream, CeilDiv(args.line_count(), kThreads / size),
                                            Teamwork<Args>{kind, args});
}

}  // namespace tenon::gpu
