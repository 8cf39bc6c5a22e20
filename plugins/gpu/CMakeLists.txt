# Host code for any GPU. A plugin adds an implementation of runtime.h, and the compiled kernels.
# None of it computes, so it is lightly optimised. It is built when a plugin needs it.
add_library(tenon_gpu_device STATIC EXCLUDE_FROM_ALL device.cc options.cc staging.cc)
target_link_libraries(tenon_gpu_device PUBLIC tenon_kit ${CMAKE_DL_LIBS} PRIVATE tenon_options)

add_library(tenon_gpu STATIC EXCLUDE_FROM_ALL
  ops/attention.cc
  ops/chain.cc
  ops/convolution.cc
  ops/elementwise.cc
  ops/families.cc
  ops/group_query_attention.cc
  ops/images.cc
  ops/indexing.cc
  ops/movement.cc
  ops/normalization.cc
  ops/products.cc
  ops/reduction.cc
  provider.cc)
target_link_libraries(tenon_gpu PUBLIC tenon_gpu_device PRIVATE tenon_options)
target_precompile_headers(tenon_gpu PRIVATE <gpu/ops/families.h>)
foreach(target tenon_gpu tenon_gpu_device)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

set(kernels attention convolution elementwise images indexing movement normalization products
  reduction rotation top_k)
list(TRANSFORM kernels REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/kernels/\\0.cu")
set(TENON_GPU_KERNELS ${kernels} CACHE INTERNAL "")
