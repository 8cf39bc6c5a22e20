add_library(tenon_cpu_kernels STATIC
  attention.cc
  blas.cc
  fft.cc
  resample.cc
  vector.cc
)
target_include_directories(tenon_cpu_kernels PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(tenon_cpu_kernels PUBLIC tenon_plugin_api PRIVATE tenon_options hwy::hwy)
target_compile_options(tenon_cpu_kernels PRIVATE $<$<CONFIG:Release>:-O3>)

include(TiledKernels.cmake)
tenon_add_tiled_kernels(tenon_cpu_kernels)

# OpenBLAS is opened when a model first needs it, and so not linked.
set_source_files_properties(blas.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_OPENBLAS_PATH="${TENON_OPENBLAS}")
target_link_libraries(tenon_cpu_kernels PRIVATE ${CMAKE_DL_LIBS})
