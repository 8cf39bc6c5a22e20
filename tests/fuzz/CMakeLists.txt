# Only the fuzz preset links it. Other builds define it for the linter's sake.
add_library(tenon_fuzz_targets OBJECT EXCLUDE_FROM_ALL files.cc main.cc models.cc)
set(cli ${PROJECT_SOURCE_DIR}/cli)
set(images ${PROJECT_SOURCE_DIR}/custom_ops/image_decoder)
target_include_directories(tenon_fuzz_targets PUBLIC ${cli} ${images})
target_link_libraries(tenon_fuzz_targets PUBLIC
  tenon_cpp tenon_plugin_api tenon_options fmt::fmt nlohmann_json::nlohmann_json
  protobuf::libprotobuf-lite ZLIB::ZLIB PkgConfig::UTF8PROC)
if(NOT TENON_FUZZ)
  return()
endif()

add_executable(tenon_fuzz
  ${cli}/array.cc ${cli}/json.cc ${cli}/text.cc ${cli}/formats/json_tensor.cc ${cli}/formats/npy.cc
  ${cli}/formats/npz.cc ${cli}/formats/tensor_proto.cc ${images}/bmp.cc ${images}/pnm.cc)
target_link_libraries(tenon_fuzz PRIVATE tenon_fuzz_targets)
target_link_options(tenon_fuzz PRIVATE -fsanitize=fuzzer)
add_dependencies(tenon_fuzz tenon_cpu)
