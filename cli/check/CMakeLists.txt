target_sources(tenon_cli_unoptimised PRIVATE
  buffer_rules.cc
  cases.cc
  command.cc
  input_rules.cc
  plugin_rules.cc
  progress.cc
  protobuf.cc
  report.cc
  session_rules.cc
  subject.cc
  verdict.cc
  workers.cc)

# ONNX's test cases, for `tenon check-provider`. The build tree links to those in the onnx Python
# package. They are 35 MB, so they are installed only as the component "cases".
execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
from importlib.metadata import distribution
print(distribution("onnx").locate_file("onnx/backend/test/data"), end="")]]
  OUTPUT_VARIABLE onnx_cases
  RESULT_VARIABLE onnx_missing
  ERROR_QUIET)
if(onnx_missing)
  message(STATUS "${Python_EXECUTABLE} has no onnx package: check-provider will need --cases")
  return()
endif()

set(folder share/tenon/cases)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
foreach(suite node simple pytorch-converted pytorch-operator)
  file(CREATE_LINK ${onnx_cases}/${suite} ${PROJECT_BINARY_DIR}/${folder}/${suite} SYMBOLIC)
  install(DIRECTORY ${onnx_cases}/${suite} DESTINATION ${folder}
          MESSAGE_NEVER COMPONENT cases EXCLUDE_FROM_ALL)
endforeach()
tenon_install_notices(cases EXCLUDE_FROM_ALL PYTHON onnx)
