# What providers share: a graph to rewrite, fusions, an operator table and shape rules.
add_library(tenon_kit STATIC
  activation.cc
  adapt.cc
  attention.cc
  attention_fusion.cc
  channels_last.cc
  column.cc
  einsum.cc
  forest.cc
  fused_conv.cc
  fused_products.cc
  fused_spellings.cc
  fusions.cc
  generators.cc
  graph.cc
  group_query.cc
  heads.cc
  indexing.cc
  inquiry.cc
  low_bits.cc
  matcher.cc
  movement.cc
  normalization.cc
  op_table.cc
  padding.cc
  product_fusions.cc
  products.cc
  quantization.cc
  quantized_operators.cc
  recurrent.cc
  reduction.cc
  resize.cc
  rotary.cc
  schema.cc
  shapes.cc
  small_floats.cc
  stacked_attention.cc
  transformer_schemas.cc
  views.cc
  window.cc
)
target_include_directories(tenon_kit PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(tenon_kit PUBLIC tenon_plugin_api PRIVATE tenon_options)
target_precompile_headers(tenon_kit PRIVATE <kit/op_table.h>)
