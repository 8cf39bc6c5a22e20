tenon_add_test(core_test
  SOURCES base_test.cc memory_test.cc session_test.cc simulated_device_test.cc
  LIBRARIES tenon_core tenon_onnx)
target_compile_definitions(core_test PRIVATE
  TEST_PLUGINS="$<TARGET_FILE_DIR:tenon_simulated>" CPU_PLUGIN="$<TARGET_FILE:tenon_cpu>")
add_dependencies(core_test tenon_cpu tenon_simulated)

add_executable(count_allocations count_allocations.cc)
target_link_libraries(count_allocations PRIVATE tenon_cpp tenon_options)
set_target_properties(count_allocations PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
