add_library(tenon_core STATIC
  assembler.cc
  build.cc
  compiler.cc
  control_flow.cc
  explanation.cc
  fault_record.cc
  frame.cc
  partition_builder.cc
  partitioner.cc
  placement.cc
  plan.cc
  profiler.cc
  provider_choice.cc
  recordings.cc
  session.cc
  signature.cc
  stage.cc
  step_run.cc
  streams.cc
  waves.cc)
target_link_libraries(tenon_core PUBLIC tenon_core_cache tenon_core_host PRIVATE tenon_options)
target_precompile_headers(tenon_core PRIVATE <session/program.h> <algorithm> <mutex>)
