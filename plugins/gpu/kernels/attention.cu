// Both kernels walk the keys in stretches, and keep for each query the largest score so far and the
// sum of the weights relative to it. A block computes kTileSide columns of the result.
#include "gpu/kernels/lengths.cuh"
#include "gpu/kernels/teams.cuh"
#include "gpu/kernels/tiled_product.cuh"

namespace tenon::gpu {
namespace {

using Stage = AttentionArgs::Stage;

struct KeyRange {
  int64_t begin;
  int64_t end;

  constexpr bool Has(int64_t key) const { return key >= begin && key < end; }
};

// The softmax of one query, as far as it has come.
struct RunningSoftmax {
  float largest = -INFINITY;
  float total = 0;

  TENON_DEVICE float Weigh(float score) const {
    return expf(score - (largest == -INFINITY ? 0 : largest));
  }
  // Gives the factor by which all earlier weights shrink.
  TENON_DEVICE float Raise(float score) {
    const float before = largest;
    largest = fmaxf(largest, score);
    const float factor = Weigh(before);
    total *= factor;
    return factor;
  }
};

class Head {
 public:
  TENON_DEVICE Head(const AttentionArgs& args, int64_t index)
      : args_(args),
        index_(index),
        condition_(args.condition.heads.At(index)),
        addend_(args.addend.heads.At(index)),
        scale_(args.scale),
        fill_(args.fill.data != nullptr ? LoadFloat(args.fill, 0) : -INFINITY) {
    for (int i = 0; i < args.scalar_count; ++i) {
      const float scalar = LoadFloat(args.scalars[i], 0);
      scale_ = args.divides[i] ? scale_ / scalar : scale_ * scalar;
    }
    int64_t length = args.keys;
    if (args.lengths.numbers.data != nullptr) {
      length = LengthOf(args.lengths, index / args.heads_per_sample, args.fault);
    }
    valid_keys_ = Min(length, args.unmasked_keys);
    const bool is_at_end = args.order == AttentionArgs::Order::kAtEnd;
    first_position_ = is_at_end ? length - Min(args.queries, length) : args.past;
  }

  TENON_DEVICE StridedLine Row(const HeadMatrices& matrices, int64_t row, int64_t length) const {
    return {matrices.tensor, matrices.heads.At(index_) + row * matrices.row_stride,
            matrices.column_stride, length};
  }
  // A column of V, within `keys`.
  TENON_DEVICE StridedLine Values(int64_t column, KeyRange keys) const {
    const HeadMatrices& v = args_.v;
    return {v.tensor, v.heads.At(index_) + keys.begin * v.row_stride + column * v.column_stride,
            v.row_stride, column < args_.value_depth ? keys.end - keys.begin : 0};
  }

  TENON_DEVICE KeyRange SeenBy(int64_t query) const {
    if (args_.order == AttentionArgs::Order::kNone) return {0, valid_keys_};
    const int64_t after = first_position_ + query + 1;
    const int64_t end = Min(after, valid_keys_);
    return {args_.window > 0 ? Min(Max(after - args_.window, int64_t{0}), end) : 0, end};
  }

  // From kMasked on, the query must see the key.
  TENON_DEVICE float Score(float product, int64_t query, int64_t key, Stage stage) const {
    float score = product * scale_;
    if (stage == Stage::kScaled) return score;
    if (args_.softcap > 0) score = args_.softcap * tanhf(score / args_.softcap);
    if (stage == Stage::kCapped) return score;
    if (const HeadMatrices& condition = args_.condition; condition.tensor.data != nullptr) {
      const int64_t at = condition_ + query * condition.row_stride + key * condition.column_stride;
      if ((Read<uint8_t>(condition.tensor.data, at) != 0) == args_.fill_if) score = fill_;
    }
    const HeadMatrices& addend = args_.addend;
    if (addend.tensor.data == nullptr) return score;
    return score + LoadFloat(addend.tensor,
                             addend_ + query * addend.row_stride + key * addend.column_stride);
  }

  TENON_DEVICE RunningSoftmax StartSoftmax() const {
    RunningSoftmax softmax;
    if (!args_.has_sink) return softmax;
    const Input sinks = args_.sinks;
    const float sink =
        sinks.data != nullptr ? LoadFloat(sinks, index_ % args_.heads_per_sample) : 0;
    softmax.Raise(sink);
    softmax.total = softmax.Weigh(sink);
    return softmax;
  }

  // For a weight, or a weighted sum, once all keys have been seen.
  TENON_DEVICE float Normalize(float x, const RunningSoftmax& softmax, KeyRange seen) const {
    using Zero = AttentionArgs::ZeroWeights;
    const bool is_zero = seen.begin == seen.end ||
                         (args_.zero_weights != Zero::kNever && softmax.total == 0) ||
                         (args_.zero_weights == Zero::kIfNan && IsNan(softmax.total));
    return is_zero ? 0 : x / softmax.total;
  }

  TENON_DEVICE void StoreResult(int64_t query, int64_t column, float value) const {
    const Output y{const_cast<void*>(args_.y.tensor.data), args_.y.tensor.type};
    if (column < args_.value_depth) StoreFloat(y, Row(args_.y, query, 0).first + column, value);
  }

 private:
  const AttentionArgs& args_;
  int64_t index_;
  int64_t condition_;
  int64_t addend_;
  float scale_;
  float fill_;
  int64_t valid_keys_;
  int64_t first_position_;
};

constexpr int64_t ColumnTiles(const AttentionArgs& args) {
  return Max(CeilDiv(args.value_depth, kTileSide), int64_t{1});
}

// A block takes one query, and each thread one key of a stretch. For decoding, and for scores.
struct RowKernel {
  static constexpr int kSlices = kThreads / kTileSide;

  TENON_DEVICE static float Product(const AttentionArgs& args, const Head& head, int64_t query,
                                    int64_t key) {
    const StridedLine q = head.Row(args.q, query, args.depth);
    const StridedLine k = head.Row(args.k, key, args.depth);
    float sum = 0;
    for (int64_t i = 0; i < args.depth; i += 4) {
      const Quad a = q(i);
      const Quad b = k(i);
      TENON_UNROLL
      for (int j = 0; j < 4; ++j) sum += a.at[j] * b.at[j];
    }
    return sum;
  }

  TENON_DEVICE static void ReportScores(const AttentionArgs& args, const Head& head, int64_t row,
                                        const RunningSoftmax& softmax) {
    const int64_t query = row % args.queries;
    const KeyRange seen = head.SeenBy(query);
    for (int64_t key = ThreadIndex(); key < args.keys; key += kThreads) {
      float score = -INFINITY;
      if (args.stage < Stage::kMasked || seen.Has(key)) {
        score = head.Score(Product(args, head, query, key), query, key, args.stage);
      }
      if (args.stage == Stage::kWeights)
        score = head.Normalize(softmax.Weigh(score), softmax, seen);
      StoreFloat(args.scores, row * args.keys + key, score);
    }
  }

  TENON_DEVICE static void RunRow(const AttentionArgs& args, int64_t row, int64_t left) {
    auto& shared = Shared<float[kThreads]>();
    const Team block(TeamKind::kBlock);
    const Head head(args, row / args.queries);
    const int64_t query = row % args.queries;
    const KeyRange seen = head.SeenBy(query);
    const int64_t column = left + ThreadIndex() % kTileSide;
    RunningSoftmax softmax = head.StartSoftmax();
    float sum = 0;
    for (int64_t first = seen.begin; first < seen.end; first += kThreads) {
      const int64_t key = first + ThreadIndex();
      float score = -INFINITY;
      if (key < seen.end)
        score = head.Score(Product(args, head, query, key), query, key, Stage::kMasked);
      sum *= softmax.Raise(block.Largest(score));
      shared[ThreadIndex()] = softmax.Weigh(score);
      softmax.total += block.Sum(shared[ThreadIndex()]);
      const StridedLine v = head.Values(column, {first, Min(first + kThreads, seen.end)});
      for (int64_t i = ThreadIndex() / kTileSide; i < v.length; i += kSlices) {
        sum += shared[i] * LoadFloat(v.x, v.first + i * v.stride);
      }
    }
    SyncBlock();
    shared[ThreadIndex()] = sum;
    SyncBlock();
    if (ThreadIndex() < kTileSide) {
      for (int slice = 1; slice < kSlices; ++slice)
        sum += shared[slice * kTileSide + ThreadIndex()];
      head.StoreResult(query, column, head.Normalize(sum, softmax, seen));
    }
    if (args.scores.data != nullptr && left == 0) ReportScores(args, head, row, softmax);
  }

  TENON_DEVICE static void Run(const AttentionArgs& args) {
    const int64_t across = ColumnTiles(args);
    for (int64_t item = BlockIndex(); item < args.heads * args.queries * across;
         item += BlockCount()) {
      RunRow(args, item / across, item % across * kTileSide);
    }
  }
};

// A block takes kTileSide queries, and four neighbouring threads share the softmax of each.
template <class Product>
struct TileKernel {
  static constexpr int kPerThread = kTileSide / 4;

  TENON_DEVICE static void RunTile(const AttentionArgs& args, const Head& head, int64_t top,
                                   int64_t left) {
    auto& tiles = Shared<TilesOf<Product>>();
    const TileShare dense(true);
    const TileShare of_k(args.k.column_stride == 1);
    const TileShare of_v(args.v.row_stride == 1);
    const int64_t query = top + dense.line;
    const int part = ThreadIndex() % 4;
    float* const row = tiles.c[dense.line];
    const KeyRange seen = query < args.queries ? head.SeenBy(query) : KeyRange{0, 0};
    const int64_t end = head.SeenBy(Min(top + kTileSide, args.queries) - 1).end;
    const StridedLine q = head.Row(args.q, query, query < args.queries ? args.depth : 0);
    RunningSoftmax softmax = head.StartSoftmax();
    float sums[kPerThread] = {};
    for (int64_t first = head.SeenBy(top).begin; first < end; first += kTileSide) {
      const int64_t key = first + of_k.line;
      MultiplyTile<Product>(tiles, args.depth, dense, q, of_k,
                            head.Row(args.k, key, key < end ? args.depth : 0));
      float largest = -INFINITY;
      for (int j = part; j < kTileSide; j += 4) {
        row[j] =
            seen.Has(first + j) ? head.Score(row[j], query, first + j, Stage::kMasked) : -INFINITY;
        largest = fmaxf(largest, row[j]);
      }
      for (int mask = 1; mask < 4; mask *= 2) largest = fmaxf(largest, Exchange(largest, mask));
      const float shrink = softmax.Raise(largest);
      float total = 0;
      for (int j = part; j < kTileSide; j += 4) total += row[j] = softmax.Weigh(row[j]);
      for (int mask = 1; mask < 4; mask *= 2) total += Exchange(total, mask);
      softmax.total += total;

      const KeyRange keys{first, Min(first + kTileSide, end)};
      const auto weights = [&](int64_t k) { return *reinterpret_cast<const Quad*>(row + k); };
      MultiplyTile<Product>(tiles, keys.end - first, dense, weights, of_v,
                            head.Values(left + of_v.line, keys));
      TENON_UNROLL
      for (int j = 0; j < kPerThread; ++j) sums[j] = sums[j] * shrink + row[4 * j + part];
    }
    if (query >= args.queries) return;
    TENON_UNROLL
    for (int j = 0; j < kPerThread; ++j) {
      head.StoreResult(query, left + 4 * j + part, head.Normalize(sums[j], softmax, seen));
    }
  }

  TENON_DEVICE static void Run(const AttentionArgs& args) {
    const int64_t across = ColumnTiles(args);
    const int64_t down = CeilDiv(args.queries, kTileSide);
    for (int64_t item = BlockIndex(); item < args.heads * down * across; item += BlockCount()) {
      RunTile(args, Head(args, item / across / down), item / across % down * kTileSide,
              item % across * kTileSide);
    }
  }
};

}  // namespace

Error Attend(Stream stream, const AttentionArgs& args) {
  constexpr int64_t kLeastQueriesForTiles = 8;
  const int64_t across = args.heads * ColumnTiles(args);
  if (args.queries < kLeastQueriesForTiles || args.scores.data != nullptr) {
    return LaunchBlocks<RowKernel>(stream, across * args.queries, args);
  }
  // Tiles hold 16-bit floats only if nothing is lost by that.
  const Type type = args.q.tensor.type == args.v.tensor.type ? args.q.tensor.type : TENON_FLOAT32;
  return LaunchTiles<TileKernel>(stream, type, across * CeilDiv(args.queries, kTileSide), args);
}

}  // namespace tenon::gpu
