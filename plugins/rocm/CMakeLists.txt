if(NOT TENON_WITH_ROCM)
  message(STATUS "Tenon: no rocm provider, which needs hipcc and TENON_ROCM_ARCHITECTURES")
  return()
endif()

tenon_compile_device_code(kernels ROCM SOURCES ${TENON_GPU_KERNELS}
  FLAGS -std=c++17 -I${PROJECT_SOURCE_DIR}/plugins -I${CMAKE_CURRENT_SOURCE_DIR}/device)
tenon_add_plugin(rocm SOURCES plugin.cc runtime.cc ${kernels})
target_link_libraries(tenon_rocm PRIVATE tenon_gpu ${TENON_HIP_LIBRARY})
target_include_directories(tenon_rocm SYSTEM PRIVATE ${TENON_HIP_INCLUDE_DIR})
target_compile_definitions(tenon_rocm PRIVATE __HIP_PLATFORM_AMD__ TENON_VERSION="${PROJECT_VERSION}")
