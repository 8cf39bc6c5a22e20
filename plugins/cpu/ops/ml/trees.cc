// Ensembles of decision trees.
#include <cmath>
#include <limits>

#include "cpu/ops/ml/rows.h"
#include "cpu/ops/ml/scores.h"
#include "kit/forest.h"

namespace tenon::cpu {
namespace {

using kit::Forest;
using Aggregate = Forest::Aggregate;
using NodeIndex = Forest::NodeIndex;

// The largest T that is at most `bound`, or with `strictly`, below it. NaN if there is none.
template <class T>
T LargestUpTo(double bound, bool strictly) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  if (strictly && bound == -kInfinity) return std::numeric_limits<T>::quiet_NaN();
  const auto near = static_cast<T>(bound);
  return near > bound || (strictly && near == bound) ? std::nextafter(near, -kInfinity) : near;
}

// A forest in the form that is quickest to walk, for features of type T. Every comparison becomes
// `feature <= threshold` or a search of a set, with no change to its result for any T.
template <class T>
class Evaluator {
 public:
  explicit Evaluator(const Forest& forest)
      : roots_(forest.roots),
        first_leaf_(static_cast<NodeIndex>(forest.branches.size())),
        targets_(forest.target_count),
        aggregate_(forest.aggregate),
        base_values_(forest.base_values) {
    nodes_.reserve(forest.branches.size() + forest.leaf_count);
    for (const Forest::Branch& branch : forest.branches) AddBranch(branch, forest);
    auto weight = forest.weights.begin();
    for (uint32_t leaf = 0; leaf < forest.leaf_count; ++leaf) {
      nodes_.push_back({.next = {first_leaf_ + leaf, first_leaf_ + leaf}});
      for (; weight != forest.weights.end() && weight->leaf == leaf; ++weight) {
        // Most of a many-class leaf is zeros. Other leaves keep them, and so their even length.
        if (weight->value == 0 && Adds() && targets_ > 2) continue;
        weights_.push_back({static_cast<T>(weight->value), weight->target});
      }
      weight_ends_.push_back(static_cast<uint32_t>(weights_.size()));
    }
  }

  int64_t tree_count() const { return std::ssize(roots_); }
  int64_t targets() const { return targets_; }

  // Sets `totals`, which has targets() for each row, to what trees [begin, end) give.
  void Evaluate(const T* features, Batch batch, int64_t begin, int64_t end, double* totals) const {
    std::fill_n(totals, batch.rows * targets_, Adds() ? 0 : kNoWeight);
    // Several walks advance together, so that one's loads hide another's. They take the rows of one
    // tree and then of the next, which keeps the tree in the cache.
    int64_t row = 0;
    for (int64_t tree = begin; tree < end;) {
      Lanes<NodeIndex> at;
      Lanes<int64_t> starts{};
      Lanes<double*> destinations;
      size_t used = 0;
      for (; used < kLanes && tree < end; ++used) {
        at[used] = roots_[tree];
        starts[used] = row * batch.features;
        destinations[used] = totals + row * targets_;
        if (++row < batch.rows) continue;
        row = 0;
        ++tree;
      }
      std::fill(at.begin() + used, at.end(), first_leaf_);
      Descend(features, starts, at);
      for (size_t lane = 0; lane < used; ++lane) AddLeaf(at[lane], destinations[lane]);
    }
  }

  void Merge(const double* part, int64_t rows, double* totals) const {
    for (int64_t i = 0; i < rows * targets_; ++i) totals[i] = Combine(totals[i], part[i]);
  }

  // Turns the totals of one row into its scores.
  void Finish(std::span<double> totals) const {
    for (size_t i = 0; i < totals.size(); ++i) {
      if (!Adds() && std::isnan(totals[i])) totals[i] = 0;
      if (aggregate_ == Aggregate::kAverage && !roots_.empty()) {
        totals[i] /= static_cast<double>(roots_.size());
      }
      if (!base_values_.empty()) totals[i] += base_values_[i];
    }
  }

 private:
  static constexpr size_t kLanes = 16;
  template <class U>
  using Lanes = std::array<U, kLanes>;
  static constexpr double kNoWeight = std::numeric_limits<double>::quiet_NaN();

  // A leaf leads to itself, so that a walk which has arrived can wait for the others.
  struct Node {
    union {
      T threshold;
      uint32_t set;
    };
    uint32_t feature : 30;
    uint32_t holds_for_nan : 1;
    uint32_t has_set : 1;
    std::array<NodeIndex, 2> next;
  };
  struct Weight {
    T value;
    uint32_t target;
  };

  void AddBranch(const Forest::Branch& branch, const Forest& forest) {
    using enum Forest::Test;
    const Forest::Test test = branch.test;
    const bool negated = test == kAtLeast || test == kAbove || test == kUnequal;
    Node node{.feature = branch.feature,
              .holds_for_nan = branch.holds_for_nan != negated,
              .has_set = test == kEqual || test == kUnequal || test == kMember,
              .next = {branch.next[negated], branch.next[!negated]}};
    if (test == kMember) {
      node.set = AddSet(forest.sets[static_cast<size_t>(branch.operand)]);
    } else if (node.has_set) {
      node.set = AddSet({&branch.operand, 1});
    } else if (negated && std::isnan(branch.operand)) {
      node.threshold = std::numeric_limits<T>::infinity();
    } else {
      node.threshold = LargestUpTo<T>(branch.operand, test == kBelow || test == kAtLeast);
    }
    nodes_.push_back(node);
  }

  uint32_t AddSet(std::span<const double> members) {
    for (const double member : members) {
      if (static_cast<T>(member) == member) members_.push_back(static_cast<T>(member));
    }
    std::sort(members_.begin() + set_ends_.back(), members_.end());
    set_ends_.push_back(members_.size());
    return static_cast<uint32_t>(set_ends_.size() - 2);
  }

  [[gnu::noinline]] bool Contains(uint32_t set, T x) const {
    const T* const end = members_.data() + set_ends_[set + 1];
    const T* const found = std::lower_bound(members_.data() + set_ends_[set], end, x);
    return found != end && *found == x;
  }

  void Descend(const T* features, const Lanes<int64_t>& starts, Lanes<NodeIndex>& at) const {
    const Node* const nodes = nodes_.data();
    for (NodeIndex lowest = std::ranges::min(at); lowest < first_leaf_;) {
      lowest = first_leaf_;
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const Node& node = nodes[at[lane]];
        const T x = features[starts[lane] + node.feature];
        bool holds = false;
        if (std::isnan(x) || node.has_set) [[unlikely]] {
          holds = std::isnan(x) ? node.holds_for_nan : Contains(node.set, x);
        } else {
          holds = x <= node.threshold;
        }
        at[lane] = node.next[holds];
        lowest = std::min(lowest, at[lane]);
      }
    }
  }

  void AddLeaf(NodeIndex node, double* totals) const {
    const uint32_t leaf = node - first_leaf_;
    for (uint32_t i = weight_ends_[leaf]; i < weight_ends_[leaf + 1]; ++i) {
      double& total = totals[weights_[i].target];
      total = Combine(total, weights_[i].value);
    }
  }

  bool Adds() const { return aggregate_ == Aggregate::kSum || aggregate_ == Aggregate::kAverage; }
  double Combine(double a, double b) const {
    return Adds() ? a + b : aggregate_ == Aggregate::kMin ? std::fmin(a, b) : std::fmax(a, b);
  }

  std::vector<NodeIndex> roots_;
  std::vector<Node> nodes_;
  NodeIndex first_leaf_;
  // In these two, entry i is where the list of leaf or set i starts, and entry i + 1 where it ends.
  std::vector<uint32_t> weight_ends_{0};
  std::vector<ptrdiff_t> set_ends_{0};
  std::vector<Weight> weights_;
  std::vector<T> members_;
  int64_t targets_;
  Aggregate aggregate_;
  std::vector<double> base_values_;
};

// What tells the three operators apart.
struct Outputs {
  std::function<void(PrepareContext& context, int64_t rows)> set_shapes;
  std::function<void(const RunContext& run, int64_t row, std::span<double> scores)> write;
};

template <class T>
Task PlanEnsemble(PrepareContext& context, Batch batch, const Evaluator<T>& trees,
                  const Outputs& outputs) {
  constexpr int64_t kWorkPerWalk = 32;
  constexpr int64_t kWalksPerThread = 128;
  const int64_t targets = trees.targets();
  // Threads share the rows, unless there are too few: then they share the trees.
  const int64_t parts = batch.rows >= context.thread_count()
                            ? 1
                            : std::clamp<int64_t>(batch.rows * trees.tree_count() / kWalksPerThread,
                                                  1, context.thread_count());
  const RowBlocks<T> blocks(context, batch, trees.tree_count() * kWorkPerWalk,
                            targets * sizeof(double));

  const auto evaluate = [=, &trees](const RowBlocks<T>::Block& block, int64_t part, void* totals) {
    trees.Evaluate(block.features, {block.rows, batch.features},
                   ShareStart(trees.tree_count(), parts, part),
                   ShareStart(trees.tree_count(), parts, part + 1), static_cast<double*>(totals));
  };
  const auto finish = [=, &trees, &outputs](RunContext& run, const RowBlocks<T>::Block& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      const std::span scores(static_cast<double*>(block.scratch) + row * targets, targets);
      trees.Finish(scores);
      outputs.write(run, block.first + row, scores);
    }
  };
  return [=, &trees](RunContext& run) -> Status {
    if (parts == 1) {
      return blocks.Run(run, [&](const auto& block) {
        evaluate(block, 0, block.scratch);
        finish(run, block);
      });
    }
    for (int64_t index = 0; index < blocks.count(); ++index) {
      const auto block = blocks.Open(run, index, 0);
      TENON_CHECK(run.pool().For(parts, [&](int64_t part, int64_t) {
        evaluate(block, part, blocks.ScratchOf(run, part));
      }));
      for (int64_t part = 1; part < parts; ++part) {
        trees.Merge(static_cast<double*>(blocks.ScratchOf(run, part)), block.rows,
                    static_cast<double*>(block.scratch));
      }
      finish(run, block);
    }
    return {};
  };
}

template <class T>
Status EmitEnsembleOf(const Lowering& op, const Forest& forest, Outputs outputs) {
  return op.Emit([trees = Evaluator<T>(forest), outputs = std::move(outputs),
                  features = forest.feature_count](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const Batch batch, BatchOf(context.input(0).shape()));
    if (batch.features < features) {
      return InvalidArgument("input \"X\": expected at least {} features, found {}", features,
                             batch.features);
    }
    outputs.set_shapes(context, batch.rows);
    return PlanEnsemble(context, batch, trees, outputs);
  });
}

Status EmitEnsemble(const Lowering& op, const Forest& forest, Outputs outputs) {
  const bool is_float32 = op.input(0)->type == ElementType::kFloat32;
  return (is_float32 ? EmitEnsembleOf<float> : EmitEnsembleOf<double>)(op, forest,
                                                                       std::move(outputs));
}

Status EmitRegression(const Lowering& op, const Forest& forest, PostTransform transform) {
  return EmitEnsemble(op, forest,
                      {[targets = forest.target_count](PrepareContext& context, int64_t rows) {
                         context.SetOutputShape(0, Shape{rows, targets});
                       },
                       [=](const RunContext& run, int64_t row, std::span<double> scores) {
                         WriteScores(transform, scores, run.output(0), row);
                       }});
}

Status LowerTreeEnsemble(Lowering& op) {
  TENON_TRY(const int64_t transform, op.attributes().Int("post_transform", 0));
  if (transform < 0 || transform > static_cast<int>(PostTransform::kProbit)) {
    return InvalidModel("attribute \"post_transform\": expected 0 to 4, found {}", transform);
  }
  TENON_TRY(const Forest forest, kit::ReadTreeEnsemble(op.attributes()));
  return EmitRegression(op, forest, static_cast<PostTransform>(transform));
}

Status LowerRegressor(Lowering& op) {
  TENON_TRY(const PostTransform transform, ParsePostTransform(op.attributes()));
  TENON_TRY(const Forest forest, kit::ReadRegressionTrees(op.attributes()));
  return EmitRegression(op, forest, transform);
}

Status LowerClassifier(Lowering& op) {
  TENON_TRY(const Classes classes, Classes::Parse(op.attributes(), "classlabels_int64s"));
  TENON_TRY(const Forest forest, kit::ReadClassificationTrees(op.attributes(), classes.count()));
  // One score for two classes is a probability if no weight is negative, and else a margin.
  const auto is_negative = [](const Forest::Weight& weight) { return weight.value < 0; };
  const double pair_sum =
      classes.TakesProbabilities() && std::ranges::none_of(forest.weights, is_negative) ? 1 : 0;
  const auto write = [=](const RunContext& run, int64_t row, std::span<double> scores) {
    if (std::ssize(scores) == classes.count()) return classes.WriteBest(run, row, scores);
    const double second = static_cast<float>(scores[0]);
    std::array pair{pair_sum - second, second};
    classes.WriteBest(run, row, pair);
  };
  return EmitEnsemble(op, forest,
                      {[columns = classes.count()](PrepareContext& context, int64_t rows) {
                         Classes::SetOutputShapes(context, rows, columns);
                       },
                       write});
}

}  // namespace

void AddTrees(OpTable& ops) {
  ops.Add("ai.onnx.ml.TreeEnsemble", Since{5}, kit::kFloats, LowerTreeEnsemble);
  ops.Add("ai.onnx.ml.TreeEnsembleClassifier", Since{1}, kFeatureTypes, LowerClassifier);
  ops.Add("ai.onnx.ml.TreeEnsembleRegressor", Since{1}, kFeatureTypes, LowerRegressor);
}

}  // namespace tenon::cpu
