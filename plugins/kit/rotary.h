// The attributes and shape rules of rotary position embedding.
#pragma once

#include "kit/heads.h"
#include "kit/op_table.h"

namespace tenon::kit {

// Tables of cosines and sines, with a row for each position.
struct RotaryTables {
  // Checks tables whose last axis has a column for each pair of elements that is rotated.
  static Result<RotaryTables> Of(Tensor cos, Tensor sin, int64_t rank, int64_t head_size);

  int64_t positions;
  int64_t pairs;
};

// ONNX's RotaryEmbedding and Microsoft's, which has its inputs in another order and may infer more.
struct RotaryAttributes {
  struct Place {
    Heads x;
    RotaryTables tables;
    int64_t sample_stride;   // In the ids, or else in the tables.
    bool counts_on = false;  // Whether the one id is the position of each sample's first token.
  };

  static Result<RotaryAttributes> Parse(const Node& node);
  // Sets the output's shape.
  Result<Place> Prepare(PrepareContext& context) const;
  std::optional<int64_t> CountHeads(Dims x, Dims cos) const;

  bool is_microsofts;
  size_t cos_input;  // The sines follow.
  size_t ids_input;
  std::optional<int64_t> heads;
  int64_t rotated_size;  // How many elements of a head, where zero means all.
  bool interleaved;
};

}  // namespace tenon::kit
