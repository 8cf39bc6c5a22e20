add_library(tenon_core_base STATIC
  abi_error.cc cpu_budget.cc folder.cc job_queue.cc log.cc mutex.cc replacement_file.cc
  text.cc thread.cc thread_pool.cc trace_file.cc)
target_include_directories(tenon_core_base PUBLIC ..)
target_link_libraries(tenon_core_base PUBLIC tenon_plugin_api Threads::Threads PRIVATE tenon_options)
