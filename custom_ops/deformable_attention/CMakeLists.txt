tenon_add_plugin(ops_deformable_attention SOURCES plugin.cc sampling.cc)
# It holds no loop that matters, and builds sooner this way.
set_source_files_properties(plugin.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -Os)
if(NOT TENON_SANITIZE)
  set_source_files_properties(sampling.cc PROPERTIES COMPILE_OPTIONS -O3)
endif()
