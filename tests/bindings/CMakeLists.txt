tenon_add_test(api_test SOURCES api_test.cc LIBRARIES tenon_cpp)
target_compile_definitions(api_test PRIVATE
  DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/model.onnx")
add_dependencies(api_test tenon_cpu)

set(models)
foreach(name accumulate sharing)
  set(text ${CMAKE_CURRENT_SOURCE_DIR}/models/${name}.onnxtxt)
  add_custom_command(OUTPUT ${name}.onnx DEPENDS ${text} VERBATIM
    COMMAND ${Python_EXECUTABLE} -W ignore
            -c "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])" ${text} ${name}.onnx)
  list(APPEND models ${name}.onnx)
endforeach()
tenon_add_test(device_test SOURCES device_test.cc ${models} LIBRARIES tenon_cpp)
target_compile_definitions(device_test PRIVATE
  MODELS="${CMAKE_CURRENT_BINARY_DIR}" TEST_PLUGINS="$<TARGET_FILE_DIR:tenon_simulated>")
add_dependencies(device_test tenon_cpu tenon_simulated)

if(TARGET tenon_emulated)
  tenon_add_test(gpu_test SOURCES gpu_test.cc LIBRARIES tenon_cpp emulated_gpu)
  target_compile_definitions(gpu_test PRIVATE
    MODELS="${CMAKE_CURRENT_BINARY_DIR}" TEST_PLUGINS="$<TARGET_FILE_DIR:tenon_emulated>")
  add_dependencies(gpu_test device_test tenon_emulated)
endif()
