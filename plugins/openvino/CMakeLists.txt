# The SDK is the one that OpenVINO_DIR names, or else the openvino package of the build's Python.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('openvino').submodule_search_locations[0])"
  OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(OpenVINO 2026.0 CONFIG QUIET COMPONENTS Runtime ONNX HINTS ${wheel}/cmake)
if(NOT OpenVINO_FOUND)
  message(STATUS "Tenon: no openvino provider, which needs OpenVINO 2026 or newer")
  return()
endif()

tenon_add_plugin(openvino SOURCES
  integers.cc
  options.cc
  plugin.cc
  refusals.cc
  runtime.cc
  selection.cc
  step.cc)
target_link_libraries(tenon_openvino PRIVATE tenon_kit openvino::runtime)
# None of this code computes, and OpenVINO's headers are slow to optimise.
target_compile_options(tenon_openvino PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(plugin.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
if(TENON_SANITIZE OR TENON_SANITIZE_THREADS)
  target_compile_definitions(tenon_openvino PRIVATE TENON_SANITIZED)
  # That check needs the type information of every class, which OpenVINO's libraries hide.
  set_source_files_properties(runtime.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()

# An install looks for the libraries beside its plugins' folder, then where the build found them.
get_target_property(library openvino::runtime LOCATION)
cmake_path(GET library PARENT_PATH libraries)
set_target_properties(tenon_openvino PROPERTIES INSTALL_RPATH "$ORIGIN/../openvino;${libraries}")
install(DIRECTORY ${libraries}/ DESTINATION lib/tenon/openvino
  COMPONENT openvino-runtime EXCLUDE_FROM_ALL)
tenon_install_notices(openvino-runtime EXCLUDE_FROM_ALL PYTHON openvino)
set(TENON_OPENVINO_VERSION ${OpenVINO_VERSION} CACHE INTERNAL "")
