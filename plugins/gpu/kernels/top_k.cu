// A block takes a line. It finds the k-th best element a byte at a time, gathers those that are no
// worse, and places each by counting those that beat it.
#include "gpu/kernels/elements.cuh"
#include "gpu/kernels/reduction.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kMostLinesAtOnce = 512;

// A number of sixteen bytes. The lesser is the better, and no two in a line are equal.
struct Candidate {
  uint64_t key;
  uint64_t position;

  TENON_DEVICE bool operator<(Candidate other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
  // Byte 0 is the least significant.
  TENON_DEVICE uint32_t Byte(int byte) const {
    return (byte < 8 ? position : key) >> byte % 8 * 8 & 255;
  }
  TENON_DEVICE void Flip(int byte, uint64_t bits) {
    (byte < 8 ? position : key) ^= bits << byte % 8 * 8;
  }
};

struct TopKKernel {
  struct Counters {
    uint32_t of_bytes[256];
    uint32_t gathered;
  };
  static_assert(kThreads == 256, "each thread clears one counter");

  TENON_DEVICE static Candidate CandidateAt(const TopKArgs& args, int64_t first, int64_t i) {
    const int64_t at = first + i * args.lines.inner;
    if (!IsFloat(args.x.type)) {
      const uint64_t key = static_cast<uint64_t>(LoadInteger(args.x, at)) ^ uint64_t { 1 } << 63;
      return {args.largest ? ~key : key, static_cast<uint64_t>(i)};
    }
    const float x = LoadFloat(args.x, at);
    const auto magnitude = BitCast<uint32_t>(fabsf(x));
    const uint32_t key = IsNan(x) ? UINT32_MAX : 0x80000000 + (x < 0 ? 0 - magnitude : magnitude);
    return {args.largest ? ~key : key, static_cast<uint64_t>(i)};
  }

  // A number that exactly k of the line's candidates do not exceed.
  TENON_DEVICE static Candidate FindBar(const TopKArgs& args, int64_t first, Counters& counters) {
    // The k-th lies in [low, high], and is the `wanted`-th there.
    const uint64_t widest_key = IsFloat(args.x.type) ? UINT32_MAX : UINT64_MAX;
    Candidate low{0, 0};
    Candidate high{widest_key, UINT32_MAX};
    int64_t wanted = args.k;
    for (int byte = 15; byte >= 0; --byte) {
      if (high.Byte(byte) == 0) continue;
      counters.of_bytes[ThreadIndex()] = 0;
      SyncBlock();
      for (int64_t i = ThreadIndex(); i < args.lines.length; i += kThreads) {
        const Candidate candidate = CandidateAt(args, first, i);
        if (candidate < low || high < candidate) continue;
        AtomicAdd(&counters.of_bytes[candidate.Byte(byte)], 1);
      }
      SyncBlock();
      uint32_t digit = 0;
      for (; counters.of_bytes[digit] < wanted; ++digit) wanted -= counters.of_bytes[digit];
      const bool is_settled = counters.of_bytes[digit] == wanted;
      SyncBlock();
      low.Flip(byte, digit);
      high.Flip(byte, digit ^ 255);
      if (is_settled) break;
    }
    return high;
  }

  TENON_DEVICE static void Run(const TopKArgs& args) {
    const Lines& lines = args.lines;
    auto& counters = Shared<Counters>();
    Candidate* const best = static_cast<Candidate*>(args.scratch) + BlockIndex() * args.k;
    for (int64_t line = BlockIndex(); line < lines.count; line += BlockCount()) {
      const int64_t first = lines.Start(line);
      if (ThreadIndex() == 0) counters.gathered = 0;
      const Candidate bar = FindBar(args, first, counters);
      for (int64_t i = ThreadIndex(); i < lines.length; i += kThreads) {
        const Candidate candidate = CandidateAt(args, first, i);
        if (!(bar < candidate)) Write(best, AtomicAdd(&counters.gathered, 1), candidate);
      }
      SyncBlock();
      for (int64_t i = ThreadIndex(); i < args.k; i += kThreads) {
        const auto candidate = Read<Candidate>(best, i);
        int64_t place = 0;
        for (int64_t j = 0; j < args.k; ++j) place += Read<Candidate>(best, j) < candidate ? 1 : 0;
        const int64_t to =
            Lines{lines.count, args.k, lines.inner}.Start(line) + place * lines.inner;
        const auto position = static_cast<int64_t>(candidate.position);
        if (args.positions != nullptr) Write(args.positions, to, position);
        if (args.values == nullptr) continue;
        StoreBytes(args.size, args.values, to,
                   LoadBytes(args.size, args.x.data, first + position * lines.inner));
      }
    }
  }
};

}  // namespace

size_t TopKScratchSize(const TopKArgs& args) {
  return Min(args.lines.count, kMostLinesAtOnce) * args.k * sizeof(Candidate);
}

Error TopK(Stream stream, const TopKArgs& args) {
  return LaunchBlocks<TopKKernel>(stream, Min(args.lines.count, kMostLinesAtOnce), args);
}

}  // namespace tenon::gpu
