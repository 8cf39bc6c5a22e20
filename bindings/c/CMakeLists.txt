add_library(tenon SHARED
  additions.cc
  allocator.cc
  config.cc
  custom_ops/attributes.cc
  custom_ops/inference.cc
  custom_ops/invoke.cc
  custom_ops/kernel.cc
  custom_ops/kernel_info.cc
  custom_ops/library.cc
  custom_ops/registration.cc
  devices.cc
  environment.cc
  initializers.cc
  io_binding.cc
  key_value_pairs.cc
  logging.cc
  lora.cc
  memory_info.cc
  metadata.cc
  opaque.cc
  options.cc
  plugins.cc
  profiling.cc
  provider_settings.cc
  providers.cc
  run.cc
  run_options.cc
  session.cc
  shared_allocators.cc
  sparse.cc
  sparse_conversion.cc
  status.cc
  table.cc
  threading.cc
  type_info.cc
  value.cc)
target_include_directories(tenon PRIVATE .)
target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# Once installed, the C++ headers lie beside the C ones.
target_compile_features(tenon INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_definitions(tenon PRIVATE
  TENON_VERSION="${PROJECT_VERSION}" TENON_BUILD_TYPE="$<CONFIG>")
target_link_libraries(tenon PRIVATE tenon_core tenon_options ${CMAKE_DL_LIBS})
target_precompile_headers(tenon PRIVATE <api.h>)
# These functions only check and forward. They are not worth the time that -O2 takes to build.
target_compile_options(tenon PRIVATE $<$<CONFIG:Release>:-O1>)

# nodelete: plugins and the pool's threads point into the library for as long as the process lives.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tenon PRIVATE
  LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES LINK_DEPENDS ${exports})
