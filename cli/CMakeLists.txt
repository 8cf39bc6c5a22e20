# Optimising these would be much of the command's build time, for code that runs once or waits for a
# provider. A precompiled header serves one level of optimisation, so they are a target of their own.
add_library(tenon_cli_unoptimised OBJECT
  command_line.cc
  doctor/advice.cc
  doctor/doctor.cc
  doctor/libraries.cc
  doctor/paths.cc
  doctor/report.cc
  doctor/samples.cc
  doctor/self_test.cc
  doctor/surroundings.cc
  probe.cc)
target_compile_options(tenon_cli_unoptimised PRIVATE -O0)
add_subdirectory(check)

add_executable(tenon_cli
  array.cc
  bench.cc
  child.cc
  compare.cc
  exec.cc
  explain.cc
  explain/report.cc
  explain/report_json.cc
  explain/report_text.cc
  files.cc
  flags.cc
  formats/json_tensor.cc
  formats/npy.cc
  formats/npz.cc
  formats/tensor_proto.cc
  inputs.cc
  inspect.cc
  json.cc
  main.cc
  operators.cc
  providers.cc
  random_inputs.cc
  run.cc
  runtime.cc
  text.cc
  timing.cc
  verify.cc
  verify/dataflow.cc
  verify/differences.cc
  verify/non_finite.cc
  verify/report.cc
  verify/saved_values.cc
  verify/sessions.cc)
add_dependencies(tenon_cli tenon_compat)
target_link_libraries(tenon_cli PRIVATE tenon_cli_unoptimised)
foreach(target tenon_cli tenon_cli_unoptimised)
  target_include_directories(${target} PRIVATE .)
  # The plugin API lends its names and sizes of element types.
  target_link_libraries(${target} PRIVATE
    tenon_cpp tenon_plugin_api tenon_options
    CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json protobuf::libprotobuf-lite ZLIB::ZLIB
    PkgConfig::UTF8PROC)
  target_precompile_headers(${target} PRIVATE <tenon/tenon.hpp> <fmt/core.h> <algorithm> <functional>)
endforeach()
set_target_properties(tenon_cli PROPERTIES OUTPUT_NAME tenon INSTALL_RPATH $ORIGIN/../lib)

# The page of `tenon explain`. The scripts become one, in this order.
set(page_folder ${CMAKE_CURRENT_SOURCE_DIR}/explain/page)
set(page_scripts graph.js groups.js layout.js words.js picture.js panels.js main.js)
list(TRANSFORM page_scripts PREPEND ${page_folder}/)
add_custom_command(OUTPUT explain_page.cc
  COMMAND ${CMAKE_COMMAND} -DPAGE=${page_folder}/page.html -DSTYLE=${page_folder}/page.css
          "-DSCRIPTS=${page_scripts}" -DOUTPUT=explain_page.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/explain/embed.cmake
  DEPENDS explain/embed.cmake ${page_folder}/page.html ${page_folder}/page.css ${page_scripts}
  VERBATIM)
target_sources(tenon_cli PRIVATE explain_page.cc)
