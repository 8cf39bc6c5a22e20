find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  return()
endif()

add_executable(kernel_benchmarks EXCLUDE_FROM_ALL ceilings.cc kernels.cc)
target_link_libraries(kernel_benchmarks PRIVATE
  tenon_cpu_kernels tenon_options benchmark::benchmark_main ${TENON_OPENBLAS})
set_target_properties(kernel_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
