// The passes that prepare convolutions, pools and matrix products for fast kernels, and the private
// operators that they make. A provider runs both, in this order.
#pragma once

#include "kit/activation.h"
#include "kit/op_table.h"

namespace tenon::kit {

// Folds what follows a Conv, MatMul or Gemm into it: constant scales and shifts of a Conv's
// channels, then a bias, a residual and an activation. `own_product` may name a private operator of
// the provider's that takes those three as kFusedMatMul does.
Status FuseProducts(Graph& graph, const char* own_product = nullptr);

// Makes a Mul and an Add of a float32 BatchNormalization with constant statistics, and gives them.
// Gives none, and changes nothing, for any other.
Result<std::vector<Node*>> SpellAsScaleAndShift(Graph& graph, Node& norm);

// Moves convolutions and pools to channels-last images, and keeps that layout through the
// operators between them. Transposes remain only where something else reads or writes an image.
Status UseChannelsLast(Graph& graph);

// ONNX's operators on the fused types, as activation(product + bias + residual). They keep their
// attributes and first two inputs. The bias is one row, and the residual has the shape of the
// output.
inline constexpr const char* kFusedMatMul = "FusedMatMul";
inline constexpr const char* kFusedGemm = "FusedGemm";
// Its weights have a static shape. X, the residual and the output are channels-last, once
// UseChannelsLast has run.
inline constexpr const char* kFusedConv = "FusedConv";
// Likewise, but it takes no residual, and has not many more phases of its strides than cells.
inline constexpr const char* kFusedConvTranspose = "FusedConvTranspose";

inline constexpr size_t kBiasInput = 2;
inline constexpr size_t kResidualInput = 3;
inline constexpr size_t kFilterScalesInput = 4;  // Of a Conv: a constant float32 for each filter.

// A pool or a Reshape with this attribute reads and writes channels-last. The latter is still given
// a channels-first shape, and keeps the first two axes of that.
inline constexpr const char* kChannelsLastAttribute = "channels_last";

void SetActivation(Node& node, const Activation& activation);
bool HasActivation(const Node& node);
// The identity for a node that has none.
Result<Activation> FusedActivationOf(const Node& node);

// Checks the residual, which the output may then overwrite.
Status PrepareResidual(PrepareContext& context, Dims output_shape);

}  // namespace tenon::kit
