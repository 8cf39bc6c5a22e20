find_package(PkgConfig REQUIRED)
pkg_check_modules(TEXT_LIBRARIES REQUIRED IMPORTED_TARGET libutf8proc re2)

add_subdirectory(kernels)

tenon_add_plugin(cpu SOURCES
  byte_fusions.cc
  elementwise_fusion.cc
  operators.cc
  ops/activations.cc
  ops/any_number.cc
  ops/arithmetic.cc
  ops/attention.cc
  ops/bits.cc
  ops/byte_operators.cc
  ops/cast.cc
  ops/conv.cc
  ops/conv_transpose.cc
  ops/cumulative.cc
  ops/deform_conv.cc
  ops/determinant.cc
  ops/einsum.cc
  ops/elementwise.cc
  ops/embedding.cc
  ops/float_conv.cc
  ops/formula.cc
  ops/functions.cc
  ops/fused_attention.cc
  ops/fused_products.cc
  ops/gather.cc
  ops/generate.cc
  ops/grid_sample.cc
  ops/group_query_attention.cc
  ops/image_normalization.cc
  ops/indices.cc
  ops/integer_conv.cc
  ops/integer_products.cc
  ops/linear_attention.cc
  ops/logic.cc
  ops/low_bit_products.cc
  ops/matmul.cc
  ops/microsoft_attention.cc
  ops/ml/encoders.cc
  ops/ml/features.cc
  ops/ml/kernel_machines.cc
  ops/ml/maps.cc
  ops/ml/scores.cc
  ops/ml/trees.cc
  ops/movement.cc
  ops/multi_head.cc
  ops/normalization.cc
  ops/optimizers.cc
  ops/packing.cc
  ops/pad.cc
  ops/pool.cc
  ops/quantize.cc
  ops/quantized_conv.cc
  ops/quantized_gather.cc
  ops/random.cc
  ops/recurrent.cc
  ops/recurrent_weights.cc
  ops/reduce.cc
  ops/regions.cc
  ops/resize.cc
  ops/rotary.cc
  ops/scatter.cc
  ops/separable_conv.cc
  ops/sequences.cc
  ops/sibling_products.cc
  ops/signal.cc
  ops/softmax.cc
  ops/sort.cc
  ops/suppression.cc
  ops/text/ngrams.cc
  ops/text/patterns.cc
  ops/text/strings.cc
  ops/unpool.cc
  ops/walk.cc
  plugin.cc
  quantized_passes.cc
)
target_link_libraries(tenon_cpu PRIVATE tenon_cpu_kernels tenon_kit PkgConfig::TEXT_LIBRARIES)
set_source_files_properties(plugin.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
