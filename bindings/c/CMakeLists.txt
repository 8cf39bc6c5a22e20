add_library(tenon SHARED
  additions.cc
  allocator.cc
  environment.cc
  io_binding.cc
  logging.cc
  memory_info.cc
  metadata.cc
  options.cc
  plugins.cc
  profiling.cc
  provider_settings.cc
  providers.cc
  session.cc
  status.cc
  table.cc
  type_info.cc
  value.cc)
target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# Once installed, the C++ headers lie beside the C ones.
target_compile_features(tenon INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_definitions(tenon PRIVATE
  TENON_VERSION="${PROJECT_VERSION}" TENON_BUILD_TYPE="$<CONFIG>")
target_link_libraries(tenon PRIVATE tenon_core tenon_options)

# nodelete: plugins and the pool's threads point into the library for as long as the process lives.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tenon PRIVATE
  LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES LINK_DEPENDS ${exports})
