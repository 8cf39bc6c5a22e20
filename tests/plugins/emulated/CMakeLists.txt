# ThreadSanitizer cannot follow the threads of a block, which share one of the host's.
if(TENON_SANITIZE_THREADS)
  return()
endif()
find_package(Boost 1.74 REQUIRED COMPONENTS context)

# Shared, so that two plugins can use one device.
add_library(emulated_gpu SHARED blocks.cc memory.cc runtime.cc)
target_include_directories(emulated_gpu PUBLIC .. ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(emulated_gpu PUBLIC tenon_plugin_api PRIVATE Boost::context tenon_options)
set_target_properties(emulated_gpu PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder}/elsewhere)

set_source_files_properties(${TENON_GPU_KERNELS} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS -fno-strict-aliasing)
tenon_add_plugin(emulated DIRECTORY ${folder} SOURCES plugin.cc ${TENON_GPU_KERNELS})
target_include_directories(tenon_emulated PRIVATE device)
target_link_libraries(tenon_emulated PRIVATE tenon_gpu emulated_gpu)

add_subdirectory(stand_ins)
