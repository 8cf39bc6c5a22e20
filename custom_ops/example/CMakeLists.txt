# It lies outside the plugin folder and is not installed, so that no model comes to depend on it.
tenon_add_plugin(ops_example DIRECTORY ${PROJECT_BINARY_DIR}/examples/plugins SOURCES example.cc)
target_compile_options(tenon_ops_example PRIVATE -O0)

# The same library with a kernel for CUDA too.
if(TENON_WITH_CUDA)
  tenon_compile_device_code(object CUDA SOURCES example.cu FLAGS -std=c++20)
  tenon_add_plugin(ops_example_cuda DIRECTORY ${PROJECT_BINARY_DIR}/examples/cuda SOURCES ${object})
  target_link_libraries(tenon_ops_example_cuda PRIVATE CUDA::cudart_static)
  set_target_properties(tenon_ops_example_cuda PROPERTIES
    OUTPUT_NAME tenon_ops_example LINKER_LANGUAGE CXX)
endif()
