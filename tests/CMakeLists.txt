find_package(GTest REQUIRED)

# tenon_add_test(<name> SOURCES <file>... LIBRARIES <target>...)
function(tenon_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} tenon_options GTest::gtest_main)
  # Test bodies are mostly assertion macros, which are slow to optimise.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(plugins)
add_subdirectory(bindings)
add_subdirectory(core)
add_subdirectory(fuzz)
add_subdirectory(graph)
add_subdirectory(kernels)
