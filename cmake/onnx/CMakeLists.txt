# Defines tenon_onnx: ONNX's protobuf messages and operator schemas.
# Without an installed ONNX that is new enough, the sources in the onnx Python package are compiled.

include(SchemaList.cmake)
find_package(ONNX 1.22 QUIET CONFIG)
if(ONNX_FOUND)
  add_library(tenon_onnx INTERFACE)
  target_link_libraries(tenon_onnx INTERFACE ONNX::onnx ONNX::onnx_proto)
  target_include_directories(tenon_onnx SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/onnx)
  get_target_property(onnx_folders ONNX::onnx INTERFACE_INCLUDE_DIRECTORIES)
  tenon_list_onnx_schemas(${onnx_folders})
  return()
endif()

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.metadata as m; print(m.distribution('onnx').locate_file(''), end='')"
  OUTPUT_VARIABLE onnx_root
  RESULT_VARIABLE onnx_missing
  ERROR_QUIET)
if(onnx_missing)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no onnx package. Run scripts/bootstrap.")
endif()

set(onnx_generated ${PROJECT_BINARY_DIR}/onnx)
set(onnx_protos onnx/onnx-ml onnx/onnx-data onnx/onnx-operators-ml)
list(TRANSFORM onnx_protos APPEND .proto OUTPUT_VARIABLE onnx_proto_files)
list(TRANSFORM onnx_protos REPLACE "(.+)" "${onnx_generated}/\\1.pb.cc"
     OUTPUT_VARIABLE onnx_proto_sources)
# Generated while configuring, so that linters find the headers without a build.
file(MAKE_DIRECTORY ${onnx_generated})
if(${onnx_root}/onnx/onnx-ml.proto IS_NEWER_THAN ${onnx_generated}/onnx/onnx-ml.pb.h)
  execute_process(
    COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=${onnx_generated} ${onnx_proto_files}
    WORKING_DIRECTORY ${onnx_root}
    COMMAND_ERROR_IS_FATAL ANY)
endif()

tenon_list_onnx_schemas(${onnx_root})

file(GLOB_RECURSE onnx_sources ${onnx_root}/onnx/defs/*.cc)
add_library(tenon_onnx STATIC
  ${onnx_proto_sources}
  ${onnx_sources}
  ${onnx_root}/onnx/common/assertions.cc
  ${onnx_root}/onnx/common/interned_strings.cc
  ${onnx_root}/onnx/common/status.cc
  # The schemas use only its Renamer. The linker drops the rest, with what that would need.
  ${onnx_root}/onnx/inliner/inliner.cc)
target_include_directories(tenon_onnx SYSTEM PUBLIC ${onnx_generated} ${onnx_root})
target_compile_definitions(tenon_onnx PUBLIC
  ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)
# The same flags in every preset, so that ccache compiles it once. Its code runs once a process.
set(CMAKE_CXX_FLAGS_DEBUG "")
set(CMAKE_CXX_FLAGS_RELEASE "")
target_compile_options(tenon_onnx PRIVATE -w -O1 -DNDEBUG)
target_precompile_headers(tenon_onnx PRIVATE <onnx/defs/schema.h>)
set_source_files_properties(${onnx_proto_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(tenon_onnx PUBLIC protobuf::libprotobuf-lite)
