add_library(tenon_core_memory STATIC
  allocator.cc budget.cc buffer_planner.cc location.cc pool.cc stacking.cc value.cc
  weight_store.cc)
target_link_libraries(tenon_core_memory PUBLIC tenon_core_base PRIVATE tenon_options)
