tenon_add_test(core_test
  SOURCES base_test.cc memory_test.cc session_test.cc simulated_device_test.cc
  LIBRARIES tenon_core tenon_onnx)
target_compile_definitions(core_test PRIVATE
  TEST_PLUGINS="$<TARGET_FILE_DIR:tenon_simulated>" CPU_PLUGIN="$<TARGET_FILE:tenon_cpu>")
add_dependencies(core_test tenon_cpu tenon_simulated)

foreach(program count_allocations fail_allocations)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE tenon_cpp tenon_options)
  target_compile_options(${program} PRIVATE -O0)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
