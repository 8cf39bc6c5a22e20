# The component wheel-<name> is what that wheel puts into site-packages. A wheel's pyproject.toml
# sets TENON_WHEEL to its name, which makes it an error here if that wheel cannot be built.

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
find_program(TENON_PATCHELF patchelf HINTS ${python_programs})

# The package `tenon` is also an install's prefix.
if(TARGET tenon_python)
  foreach(component runtime cli compat sdk cpu)
    install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND \"${CMAKE_COMMAND}\" --install \"${PROJECT_BINARY_DIR}\" --strip
        --component ${component} --prefix \"\${CMAKE_INSTALL_PREFIX}/tenon\")"
      COMPONENT wheel-runtime EXCLUDE_FROM_ALL)
  endforeach()
endif()

# tenon_add_wheel(<name> PLUGINS <name>... [IF <variable>] NEEDS <text> [LIBRARIES <folder>...])
# LIBRARIES are where the vendor's wheels have theirs, from site-packages, or absolute paths.
function(tenon_add_wheel name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "IF;NEEDS" "PLUGINS;LIBRARIES")
  set(is_possible TRUE)
  foreach(plugin IN LISTS arg_PLUGINS)
    if(NOT TARGET tenon_${plugin} OR (arg_IF AND NOT ${arg_IF}))
      set(is_possible FALSE)
    endif()
  endforeach()
  if(NOT is_possible)
    if(TENON_WHEEL STREQUAL name)
      message(FATAL_ERROR "The wheel tenon-runtime-${name} needs ${arg_NEEDS}\n")
    endif()
    return()
  endif()

  list(TRANSFORM arg_LIBRARIES PREPEND "$ORIGIN/../" REGEX "^[^/]")
  list(JOIN arg_LIBRARIES ":" search_path)
  set(options COMPONENT wheel-${name} EXCLUDE_FROM_ALL)
  foreach(plugin IN LISTS arg_PLUGINS)
    install(TARGETS tenon_${plugin} LIBRARY DESTINATION tenon_${name} ${options})
    if(search_path)
      install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
        COMMAND \"${TENON_PATCHELF}\" --set-rpath [[${search_path}]]
          \"\${CMAKE_INSTALL_PREFIX}/tenon_${name}/libtenon_${plugin}.so\")" ${options})
    endif()
  endforeach()
  set_property(GLOBAL APPEND PROPERTY TENON_WHEELS ${name})
endfunction()

# A plugin must have been built for the release of its vendor's wheels that pyproject.toml names.
file(STRINGS plugins/openvino/pyproject.toml has_openvino REGEX "openvino==${TENON_OPENVINO_VERSION}\"")
string(COMPARE EQUAL "${CUDAToolkit_VERSION_MAJOR}" 13 has_cuda)
if(TARGET tenon_tensorrt AND has_cuda)
  file(STRINGS ${TENON_TENSORRT_INCLUDE_DIR}/NvInferVersion.h has_tensorrt
    REGEX "^#define (NV_TENSORRT_MAJOR|TRT_MAJOR_ENTERPRISE) 11")
endif()

tenon_add_wheel(openvino PLUGINS openvino IF has_openvino LIBRARIES openvino/libs
  NEEDS "the release of the openvino package that its pyproject.toml names.")
tenon_add_wheel(cuda PLUGINS cuda IF has_cuda LIBRARIES nvidia/cu13/lib nvidia/cudnn/lib
  NEEDS "the CUDA toolkit 13, with nvcc on PATH: NVIDIA's package cuda-toolkit-13.")
tenon_add_wheel(tensorrt PLUGINS tensorrt IF has_tensorrt LIBRARIES tensorrt_libs nvidia/cu13/lib
  NEEDS "the CUDA toolkit 13, the package libxxhash-dev, and TensorRT 11's headers: \
add -Ccmake.define.TensorRT_ROOT=FOLDER.")
tenon_add_wheel(rocm PLUGINS rocm LIBRARIES /opt/rocm/lib
  NEEDS "HIP. On Debian or Ubuntu:\n  apt-get install hipcc libamdhip64-dev")
tenon_add_wheel(ops PLUGINS ops_deformable_attention ops_image_decoder
  NEEDS "the image codecs. On Debian or Ubuntu:\n  apt-get install \
pkg-config libjpeg-dev libopenjp2-7-dev libpng-dev libtiff-dev libwebp-dev")

# For scripts/wheels.py.
get_property(wheels GLOBAL PROPERTY TENON_WHEELS)
set(TENON_PLUGIN_WHEELS "${wheels}" CACHE INTERNAL "")
