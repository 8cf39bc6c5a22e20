#include <cstring>

#include "gpu/kernels/elements.cuh"
#include "gpu/kernels/movement.h"

namespace tenon::gpu {
namespace {

struct CopyKernel {
  TENON_DEVICE static void Run(const CopyArgs& args) {
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      StoreBytes(args.size, args.destination, args.to.At(i),
                 LoadBytes(args.size, args.source, args.from.At(i)));
    }
  }
};

// Matrices whose columns are dense in the source, and whose rows are dense in the destination.
struct TransposeArgs {
  CopyArgs matrices;  // Counts them, and leads to their starts.
  int64_t rows, columns;
  int64_t source_stride, destination_stride;
};

// By way of shared memory, so that both sides are read and written in order.
struct TransposeKernel {
  static constexpr int kSide = 32;

  TENON_DEVICE static void Run(const TransposeArgs& args) {
    auto& tile = Shared<uint64_t[kSide][kSide + 1]>();
    const CopyArgs& matrices = args.matrices;
    const int64_t down = CeilDiv(args.rows, kSide);
    const int64_t across = CeilDiv(args.columns, kSide);
    const int fast = ThreadIndex() % kSide;
    for (int64_t item = BlockIndex(); item < matrices.count * down * across; item += BlockCount()) {
      const int64_t column = item % across * kSide;
      const int64_t row = item / across % down * kSide;
      const int64_t matrix = item / across / down;
      const int64_t from = matrices.from.At(matrix) + column * args.source_stride + row;
      for (int slow = ThreadIndex() / kSide; slow < kSide; slow += kThreads / kSide) {
        if (row + fast >= args.rows || column + slow >= args.columns) continue;
        tile[fast][slow] =
            LoadBytes(matrices.size, matrices.source, from + slow * args.source_stride + fast).low;
      }
      SyncBlock();
      const int64_t to = matrices.to.At(matrix) + row * args.destination_stride + column;
      for (int slow = ThreadIndex() / kSide; slow < kSide; slow += kThreads / kSide) {
        if (row + slow >= args.rows || column + fast >= args.columns) continue;
        StoreBytes(matrices.size, matrices.destination, to + slow * args.destination_stride + fast,
                   {tile[slow][fast], 0});
      }
      SyncBlock();
    }
  }
};

// The axis along which the source is dense, if that makes the copy one for TransposeKernel. Or 0.
int TransposedAxis(const CopyArgs& args) {
  constexpr int64_t kLeastSide = 8;
  const Walk& from = args.from;
  const bool fills_densely = args.to.rank == 1 && args.to.strides[0] == 1;
  if (!fills_densely || from.strides[0] <= 1 || from.sizes[0] < kLeastSide) return 0;
  for (int axis = 1; axis < from.rank; ++axis) {
    if (from.strides[axis] == 1 && from.sizes[axis] >= kLeastSide) return axis;
  }
  return 0;
}

Error Transpose(Stream stream, const CopyArgs& copy, int across) {
  TransposeArgs args{copy, copy.from.sizes[across], copy.from.sizes[0], copy.from.strides[0], 0};
  CopyArgs& matrices = args.matrices;
  matrices.count /= args.rows * args.columns;
  matrices.from = matrices.to = {};
  int64_t dense = args.columns;
  for (int axis = 1, kept = 0; axis < copy.from.rank; dense *= copy.from.sizes[axis++]) {
    if (axis == across) {
      args.destination_stride = dense;
      continue;
    }
    matrices.from.sizes[kept] = matrices.to.sizes[kept] = copy.from.sizes[axis];
    matrices.from.strides[kept] = copy.from.strides[axis];
    matrices.to.strides[kept] = dense;
    matrices.from.rank = matrices.to.rank = ++kept;
  }
  constexpr int kSide = TransposeKernel::kSide;
  return LaunchBlocks<TransposeKernel>(
      stream, matrices.count * CeilDiv(args.rows, kSide) * CeilDiv(args.columns, kSide), args);
}

bool HasPairs(const Walk& walk) {
  bool has_pairs = walk.strides[0] == 1 && walk.sizes[0] % 2 == 0;
  for (int axis = 1; axis < walk.rank; ++axis) has_pairs = has_pairs && walk.strides[axis] % 2 == 0;
  return has_pairs;
}

void WalkInPairs(Walk& walk) {
  walk.sizes[0] /= 2;
  for (int axis = 1; axis < walk.rank; ++axis) walk.strides[axis] /= 2;
}

struct FillKernel {
  int size;
  uint64_t bits;
  void* destination;
  int64_t count;

  TENON_DEVICE static void Run(const FillKernel& args) {
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      StoreBytes(args.size, args.destination, i, {args.bits, 0});
    }
  }
};

struct UploadKernel {
  static constexpr size_t kMostWords = 1000;

  uint32_t* destination;
  int64_t count;
  uint32_t words[kMostWords];

  TENON_DEVICE static void Run(const UploadKernel& args) {
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      Write(args.destination, i, args.words[i]);
    }
  }
};

struct RangeKernel {
  TENON_DEVICE static void Run(const RangeArgs& args) {
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      if (IsFloat(args.y.type)) {
        StoreFloat(args.y, i, static_cast<float>(args.start + static_cast<double>(i) * args.delta));
      } else {
        Store(args.y, i, Plus(args.integer_start, Times(i, args.integer_delta)));
      }
    }
  }
};

struct PadKernel {
  TENON_DEVICE static void Run(const PadArgs& args) {
    const int64_t block = args.axes[args.rank - 1].stride;
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      int64_t from = i % block;
      int64_t rest = i / block;
      for (int axis = args.rank - 1; axis >= 0 && from != kit::kOutside; --axis) {
        const int64_t offset = args.axes[axis].Source(rest % args.axes[axis].size, args.mode);
        from = offset == kit::kOutside ? offset : from + offset;
        rest /= args.axes[axis].size;
      }
      Bytes16 element{};
      if (from != kit::kOutside) {
        element = LoadBytes(args.size, args.x, from);
      } else if (args.constant != nullptr) {
        element = LoadBytes(args.size, args.constant, 0);
      }
      StoreBytes(args.size, args.y, i, element);
    }
  }
};

struct TriangleKernel {
  TENON_DEVICE static void Run(const TriangleArgs& args) {
    const int64_t diagonal = args.diagonal != nullptr ? Read<int64_t>(args.diagonal, 0) : 0;
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      const int64_t above = i % args.columns - i / args.columns % args.rows;
      const bool is_kept = args.keeps_upper ? above >= diagonal : above <= diagonal;
      StoreBytes(args.size, args.y, i, is_kept ? LoadBytes(args.size, args.x, i) : Bytes16{});
    }
  }
};

}  // namespace

Error Copy(Stream stream, CopyArgs args) {
  if (const int across = TransposedAxis(args); across != 0) return Transpose(stream, args, across);
  while (CanDouble(args.size, args.source, args.destination) && HasPairs(args.from) &&
         HasPairs(args.to)) {
    args.size *= 2;
    args.count /= 2;
    WalkInPairs(args.from);
    WalkInPairs(args.to);
  }
  return LaunchThreads<CopyKernel>(stream, args.count, args);
}

Error CopyBytes(Stream stream, void* destination, const void* source, int64_t count) {
  const Walk dense{1, {count}, {1}};
  return Copy(stream, {1, count, source, dense, destination, dense});
}

Error Fill(Stream stream, int size, uint64_t bits, void* destination, int64_t count) {
  return LaunchThreads<FillKernel>(stream, count, FillKernel{size, bits, destination, count});
}

Error Upload(Stream stream, void* destination, const void* words, size_t word_count) {
  for (size_t first = 0; first < word_count; first += UploadKernel::kMostWords) {
    const auto count = static_cast<int64_t>(Min(word_count - first, UploadKernel::kMostWords));
    UploadKernel args{static_cast<uint32_t*>(destination) + first, count, {}};
    std::memcpy(args.words, static_cast<const uint32_t*>(words) + first, count * sizeof(uint32_t));
    if (const Error error = LaunchThreads<UploadKernel>(stream, count, args)) return error;
  }
  return 0;
}

Error Range(Stream stream, const RangeArgs& args) {
  return LaunchThreads<RangeKernel>(stream, args.count, args);
}

Error Pad(Stream stream, const PadArgs& args) {
  return LaunchThreads<PadKernel>(stream, args.count, args);
}

Error KeepTriangle(Stream stream, const TriangleArgs& args) {
  return LaunchThreads<TriangleKernel>(stream, args.count, args);
}

}  // namespace tenon::gpu
