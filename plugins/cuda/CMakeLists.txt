if(NOT CUDAToolkit_FOUND)
  message(STATUS "Tenon: no cuda provider, which needs the CUDA toolkit 12 or newer")
  return()
endif()

# The calls into cuBLASLt and cuDNN. Only their headers are needed to build.
find_path(TENON_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
add_library(tenon_cuda_libraries STATIC EXCLUDE_FROM_ALL cublas.cc libraries.cc)
target_link_libraries(tenon_cuda_libraries PUBLIC tenon_gpu_device PRIVATE tenon_options)
target_include_directories(tenon_cuda_libraries SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
if(TENON_CUDNN_INCLUDE_DIR)
  target_sources(tenon_cuda_libraries PRIVATE cudnn.cc)
  target_include_directories(tenon_cuda_libraries SYSTEM PRIVATE ${TENON_CUDNN_INCLUDE_DIR})
else()
  message(STATUS "Tenon: the cuda provider does without cuDNN; set TENON_CUDNN_INCLUDE_DIR")
  target_sources(tenon_cuda_libraries PRIVATE no_cudnn.cc)
endif()

if(NOT TENON_WITH_CUDA)
  return()
endif()

# CUDA's runtime is linked statically, so a plugin needs only the driver, and loads even without it.
add_library(tenon_cuda_runtime OBJECT runtime.cc)
target_link_libraries(tenon_cuda_runtime PUBLIC tenon_gpu_device CUDA::cudart_static PRIVATE tenon_options)

tenon_compile_device_code(kernels CUDA SOURCES ${TENON_GPU_KERNELS}
  FLAGS -std=c++17 -I${PROJECT_SOURCE_DIR}/plugins -I${CMAKE_CURRENT_SOURCE_DIR}/device)
tenon_add_plugin(cuda SOURCES plugin.cc ${kernels})
target_link_libraries(tenon_cuda PRIVATE tenon_gpu tenon_cuda_libraries tenon_cuda_runtime)
target_compile_definitions(tenon_cuda PRIVATE TENON_VERSION="${PROJECT_VERSION}")
tenon_install_cuda_notice(cuda)
