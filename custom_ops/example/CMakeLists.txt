# It lies outside the plugin folder and is not installed, so that no model comes to depend on it.
tenon_add_plugin(ops_example DIRECTORY ${PROJECT_BINARY_DIR}/examples/plugins SOURCES example.cc)
target_compile_options(tenon_ops_example PRIVATE -O0)
