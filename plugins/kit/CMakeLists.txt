# What providers share: a graph to rewrite, fusions, an operator table and shape rules.
add_library(tenon_kit STATIC
  activation.cc
  adapt.cc
  attention_fusion.cc
  column.cc
  einsum.cc
  forest.cc
  fused_conv.cc
  fused_spellings.cc
  fusions.cc
  graph.cc
  group_query.cc
  heads.cc
  matcher.cc
  op_table.cc
  products.cc
  quantization.cc
  quantized_operators.cc
  recurrent.cc
  resize.cc
  schema.cc
  shapes.cc
  small_floats.cc
  transformer_schemas.cc
  views.cc
  window.cc
)
target_include_directories(tenon_kit PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(tenon_kit PUBLIC tenon_plugin_api PRIVATE tenon_options)
