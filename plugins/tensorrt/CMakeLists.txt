# All but the calls into the SDK, so that the tests can run it without one.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(XXHASH QUIET IMPORTED_TARGET libxxhash)
endif()
if(NOT XXHASH_FOUND)
  message(STATUS "Tenon: no tensorrt provider, which needs xxHash")
  return()
endif()
add_library(tenon_tensorrt_logic STATIC EXCLUDE_FROM_ALL
  cache.cc engines.cc options.cc profile.cc provider.cc step.cc)
target_link_libraries(tenon_tensorrt_logic
  PUBLIC tenon_gpu_device PRIVATE PkgConfig::XXHASH tenon_options)
target_compile_options(tenon_tensorrt_logic PRIVATE $<$<CONFIG:Release>:-O1>)

# Only the headers are needed to build.
find_path(TENON_TENSORRT_INCLUDE_DIR NvOnnxParser.h HINTS ${TensorRT_ROOT} PATH_SUFFIXES include)
if(NOT TENON_WITH_CUDA OR NOT TENON_TENSORRT_INCLUDE_DIR)
  message(STATUS "Tenon: no tensorrt provider, which needs CUDA and TensorRT_ROOT")
  return()
endif()
tenon_add_plugin(tensorrt SOURCES sdk.cc)
target_include_directories(tenon_tensorrt SYSTEM PRIVATE ${TENON_TENSORRT_INCLUDE_DIR})
target_link_libraries(tenon_tensorrt PRIVATE tenon_tensorrt_logic tenon_cuda_runtime)
target_compile_definitions(tenon_tensorrt PRIVATE TENON_VERSION="${PROJECT_VERSION}")
tenon_install_cuda_notice(tensorrt)
