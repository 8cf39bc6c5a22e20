// The attributes and shape rules of normalisations. Each Prepare sets the shapes of the outputs.
#pragma once

#include "kit/op_table.h"
#include "kit/shapes.h"

namespace tenon::kit {

// LayerNormalization, RMSNormalization and kAddLayerNorm.
struct LayerNormAttributes {
  enum Input : size_t { kX, kScale, kBias, kResidual };
  struct Rows {
    Shape shape;  // Of the output, to which every input broadcasts.
    size_t outer_rank;
    int64_t count;
    int64_t length;
  };

  static Result<LayerNormAttributes> Parse(const Node& node);
  Result<Rows> Prepare(PrepareContext& context) const;

  int64_t written_axis;
  float epsilon;
  bool centers;     // If not, the mean counts as zero.
  bool keeps_type;  // Whether the output has the type of X.
};

struct BatchNormAttributes {
  enum Input : size_t { kX, kScale, kBias, kMean, kVariance };

  static Result<BatchNormAttributes> Parse(const Node& node);
  // Splits X around its channels.
  Result<AxisSplit> Prepare(PrepareContext& context) const;

  float epsilon;
  float momentum;
  bool is_training;
  bool is_spatial;  // Otherwise each element of a sample counts as a channel.
};

// GroupNormalization and InstanceNormalization.
struct GroupNormAttributes {
  static Result<GroupNormAttributes> Parse(const Node& node);
  Status Prepare(PrepareContext& context) const;

  float epsilon;
  std::optional<int64_t> groups;  // Empty for one in each channel.
  bool parameters_by_group;       // Otherwise each channel has a scale and a bias.
};

struct LocalResponseAttributes {
  static Result<LocalResponseAttributes> Parse(const Attributes& attributes);

  int64_t size;
  float alpha;
  float beta;
  float bias;
};

}  // namespace tenon::kit
