execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.metadata as m; print(m.distribution('onnx').locate_file('onnx'), end='')"
  OUTPUT_VARIABLE onnx_package
  COMMAND_ERROR_IS_FATAL ANY)

tenon_add_test(graph_test
  SOURCES import_test.cc schema_index_test.cc passes_test.cc shapes_test.cc
  LIBRARIES tenon_core_graph tenon_onnx)
target_compile_definitions(graph_test PRIVATE
  TENON_NODE_CASES="${onnx_package}/backend/test/data/node")
