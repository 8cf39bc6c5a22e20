# Plugins that the tests load. They lie outside the plugin folder, and are never installed.
set(folder ${PROJECT_BINARY_DIR}/tests/plugins)

add_subdirectory(emulated)
add_subdirectory(simulated)

tenon_add_plugin(ops_sample DIRECTORY ${folder} SOURCES sample_operators.cc)
target_compile_options(tenon_ops_sample PRIVATE -O0)
tenon_add_plugin(ops_rival DIRECTORY ${folder}/rival SOURCES rival_operators.cc)
target_compile_options(tenon_ops_rival PRIVATE -O0)
tenon_add_plugin(first DIRECTORY ${folder}/first SOURCES first_plugin.cc)
target_compile_options(tenon_first PRIVATE -O0)
tenon_add_plugin(plain DIRECTORY ${folder} SOURCES plain_provider.c)

# Under the name of each provider that ONNX Runtime has a call for.
tenon_add_plugin(echo DIRECTORY ${folder}/echo SOURCES echo_provider.cc)
target_compile_options(tenon_echo PRIVATE -O0)
foreach(name cann coreml cuda dml migraphx nnapi onednn openvino rocm tensorrt vitisai xnnpack)
  add_custom_command(TARGET tenon_echo POST_BUILD VERBATIM
    COMMAND cp $<TARGET_FILE:tenon_echo> ${folder}/echo/libtenon_${name}.so)
endforeach()

# Custom operators in ONNX Runtime's style, under the name that EnableOrtCustomOps seeks.
add_library(ortextensions SHARED ort_operators.cc)
target_include_directories(ortextensions PRIVATE ${PROJECT_SOURCE_DIR}/bindings/c/include)
target_link_libraries(ortextensions PRIVATE tenon_options)
set_target_properties(ortextensions PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/ort)

# One that needs a library which is not where the loader looks.
add_library(absent_dependency SHARED absent_dependency.c)
set_target_properties(absent_dependency PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/elsewhere)
tenon_add_plugin(needy DIRECTORY ${folder}/broken SOURCES plain_provider.c)
target_link_libraries(tenon_needy PRIVATE -Wl,--no-as-needed absent_dependency -Wl,--as-needed)
set_target_properties(tenon_needy PROPERTIES SKIP_BUILD_RPATH ON)

# Tests copy it under the names of its faults.
tenon_add_plugin(sickly DIRECTORY ${folder}/broken SOURCES sickly_provider.c)
# For `tenon check-provider` to find fault with. The second is built without the version script.
tenon_add_plugin(faulty DIRECTORY ${folder} SOURCES faulty_provider.c)
add_library(faulty_exposed MODULE faulty_provider.c)
target_link_libraries(faulty_exposed PRIVATE tenon_plugin_api tenon_options)
set_target_properties(faulty_exposed PROPERTIES
  OUTPUT_NAME tenon_faulty LIBRARY_OUTPUT_DIRECTORY ${folder}/exposed C_VISIBILITY_PRESET default)
