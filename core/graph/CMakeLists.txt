add_library(tenon_core_graph STATIC
  byte_source.cc
  calls.cc
  constant.cc
  content.cc
  control_flow.cc
  definitions.cc
  export.cc
  expr.cc
  formula_writer.cc
  graph.cc
  import.cc
  import/attributes.cc
  import/declarations.cc
  import/graphs.cc
  import/parse.cc
  import/tensors.cc
  inner_values.cc
  output_types.cc
  resolve.cc
  rules/algebra.cc
  rules/elementwise.cc
  rules/indexing.cc
  rules/inference.cc
  rules/layout.cc
  rules/network.cc
  save.cc
  schema.cc
  schema_index.cc
  shape_values.cc
  simplify.cc
  subgraph.cc)
target_link_libraries(tenon_core_graph PUBLIC tenon_core_memory PRIVATE tenon_onnx tenon_options)
target_precompile_headers(tenon_core_graph PRIVATE <graph/graph.h> <algorithm> <functional>)
# This code runs once for each model. It is not worth the time that -O2 takes to build.
target_compile_options(tenon_core_graph PRIVATE $<$<CONFIG:Release>:-O1>)
