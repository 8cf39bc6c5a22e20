add_library(tenon_plugin_api INTERFACE)
add_library(Tenon::plugin ALIAS tenon_plugin_api)
target_include_directories(tenon_plugin_api INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(tenon_plugin_api INTERFACE cxx_std_20)
set_target_properties(tenon_plugin_api PROPERTIES EXPORT_NAME plugin)
