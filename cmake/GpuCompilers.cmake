# Finds nvcc and hipcc, and compiles device code with them. CMake's own CUDA and HIP languages are
# not used: they add seconds to every fresh configure, and Debian's HIP lacks the files for the latter.

set(TENON_CUDA_ARCHITECTURES "80;90" CACHE STRING
  "Compute capabilities to build for, the last also as PTX. None leaves out CUDA and TensorRT.")
set(TENON_ROCM_ARCHITECTURES "gfx90a;gfx1030" CACHE STRING
  "AMD GPUs to build for. None leaves out ROCm.")

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TENON_CUDA_ARCHITECTURES)
  set(TENON_WITH_CUDA TRUE)
  set(TENON_CUDA_COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -O2
    --expt-relaxed-constexpr -Xcompiler=-fPIC,-fvisibility=hidden)
  foreach(number IN LISTS TENON_CUDA_ARCHITECTURES)
    list(APPEND TENON_CUDA_COMMAND -gencode=arch=compute_${number},code=sm_${number})
  endforeach()
  list(GET TENON_CUDA_ARCHITECTURES -1 newest)
  list(APPEND TENON_CUDA_COMMAND -gencode=arch=compute_${newest},code=compute_${newest})
endif()

find_program(TENON_HIPCC hipcc HINTS /opt/rocm/bin)
find_library(TENON_HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib)
find_path(TENON_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS /opt/rocm/include)
if(TENON_HIPCC AND TENON_HIP_LIBRARY AND TENON_HIP_INCLUDE_DIR AND TENON_ROCM_ARCHITECTURES)
  set(TENON_WITH_ROCM TRUE)
  list(TRANSFORM TENON_ROCM_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  set(TENON_ROCM_COMMAND ${TENON_HIPCC} ${targets} -O2 -fPIC -fvisibility=hidden -x hip)
endif()

# tenon_compile_device_code(<variable> <CUDA|ROCM> SOURCES <file>... FLAGS <flag>...)
# Sets the variable to object files, which a target of this folder lists among its sources.
function(tenon_compile_device_code variable platform)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;FLAGS")
  # Otherwise hipcc turns to nvcc where that is installed too.
  set(environment ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd)
  set(objects)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMENT "Building ${platform} object ${name}.o"
      COMMAND ${environment} ${CMAKE_CXX_COMPILER_LAUNCHER} ${TENON_${platform}_COMMAND} ${arg_FLAGS}
        -I${PROJECT_SOURCE_DIR}/plugin_api/include -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  set(${variable} ${objects} PARENT_SCOPE)
endfunction()
