#include "cpu/operators.h"

#include "kit/fused_spellings.h"
#include "kit/quantized_operators.h"
#include "kit/views.h"

namespace tenon::cpu {

using kit::OpTable;

// Each ends a file in ops/. They are declared here so that a new one rebuilds no other.
void AddActivations(OpTable& ops, Isa isa);
void AddArithmetic(OpTable& ops, Isa isa);
void AddAttention(OpTable& ops, Isa isa);
void AddBitOperators(OpTable& ops);
void AddCasts(OpTable& ops);
void AddConvolutions(OpTable& ops, ProductSettings settings);
void AddCumulatives(OpTable& ops);
void AddDeformConv(OpTable& ops, Isa isa);
void AddDeterminant(OpTable& ops);
void AddEinsum(OpTable& ops, Isa isa);
void AddEmbedding(OpTable& ops, Isa isa);
void AddEncoders(OpTable& ops);
void AddFeatures(OpTable& ops);
void AddFunctions(OpTable& ops);
void AddFusedAttention(OpTable& ops, Isa isa);
void AddGathers(OpTable& ops);
void AddGenerators(OpTable& ops);
void AddGridSample(OpTable& ops);
void AddGroupQueryAttention(OpTable& ops, Isa isa);
void AddImageNormalizations(OpTable& ops, Isa isa);
void AddIntegerConvolutions(OpTable& ops, Isa isa);
void AddIntegerProducts(OpTable& ops, Isa isa);
void AddKernelMachines(OpTable& ops, Isa isa);
void AddLinearAttention(OpTable& ops, Isa isa);
void AddLogic(OpTable& ops);
void AddLowBitProducts(OpTable& ops, Isa isa);
void AddMaps(OpTable& ops);
void AddMatrixProducts(OpTable& ops, ProductSettings settings);
void AddMicrosoftAttention(OpTable& ops, Isa isa);
void AddMovement(OpTable& ops);
void AddNgrams(OpTable& ops);
void AddNormalizations(OpTable& ops, Isa isa);
void AddOptimizers(OpTable& ops);
void AddPad(OpTable& ops);
void AddPatterns(OpTable& ops);
void AddPools(OpTable& ops, Isa isa);
void AddQuantization(OpTable& ops, Isa isa);
void AddQuantizedGathers(OpTable& ops);
void AddRandom(OpTable& ops);
void AddRecurrentLayers(OpTable& ops, Isa isa);
void AddReductions(OpTable& ops);
void AddRegionPools(OpTable& ops);
void AddResize(OpTable& ops);
void AddRotaryEmbeddings(OpTable& ops, Isa isa);
void AddScatters(OpTable& ops);
void AddSequences(OpTable& ops);
void AddSignalOperators(OpTable& ops);
void AddSoftmax(OpTable& ops, Isa isa);
void AddSorts(OpTable& ops);
void AddStrings(OpTable& ops);
void AddSuppression(OpTable& ops);
void AddTransposedConvolutions(OpTable& ops, Isa isa);
void AddTrees(OpTable& ops);
void AddUnpooling(OpTable& ops);

OpTable MakeOpTable(Isa isa, Precision precision) {
  OpTable ops;
  kit::AddFusedSpellings(ops);
  kit::AddQuantizedRewrites(ops);
  kit::AddViews(ops);
  AddActivations(ops, isa);
  AddArithmetic(ops, isa);
  AddAttention(ops, isa);
  AddBitOperators(ops);
  AddCasts(ops);
  AddConvolutions(ops, {isa, precision});
  AddCumulatives(ops);
  AddDeformConv(ops, isa);
  AddDeterminant(ops);
  AddEinsum(ops, isa);
  AddEmbedding(ops, isa);
  AddEncoders(ops);
  AddFeatures(ops);
  AddFunctions(ops);
  AddFusedAttention(ops, isa);
  AddGathers(ops);
  AddGenerators(ops);
  AddGridSample(ops);
  AddGroupQueryAttention(ops, isa);
  AddImageNormalizations(ops, isa);
  AddIntegerConvolutions(ops, isa);
  AddIntegerProducts(ops, isa);
  AddKernelMachines(ops, isa);
  AddLinearAttention(ops, isa);
  AddLogic(ops);
  AddLowBitProducts(ops, isa);
  AddMaps(ops);
  AddMatrixProducts(ops, {isa, precision});
  AddMicrosoftAttention(ops, isa);
  AddMovement(ops);
  AddNgrams(ops);
  AddNormalizations(ops, isa);
  AddOptimizers(ops);
  AddPad(ops);
  AddPatterns(ops);
  AddPools(ops, isa);
  AddQuantization(ops, isa);
  AddQuantizedGathers(ops);
  AddRandom(ops);
  AddRecurrentLayers(ops, isa);
  AddReductions(ops);
  AddRegionPools(ops);
  AddResize(ops);
  AddRotaryEmbeddings(ops, isa);
  AddScatters(ops);
  AddSequences(ops);
  AddSignalOperators(ops);
  AddSoftmax(ops, isa);
  AddSorts(ops);
  AddStrings(ops);
  AddSuppression(ops);
  AddTransposedConvolutions(ops, isa);
  AddTrees(ops);
  AddUnpooling(ops);
  return ops;
}

}  // namespace tenon::cpu
