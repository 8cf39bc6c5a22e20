add_library(tenon_core_host STATIC
  device.cc
  exclusions.cc
  graph_view.cc
  host_table.cc
  loader.cc
  operator_catalog.cc
  operator_report.cc
  provider.cc
  provider_request.cc
  registry.cc
  value_view.cc)
target_compile_definitions(tenon_core_host PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(tenon_core_host
  PUBLIC tenon_core_graph
  PRIVATE tenon_options Boost::headers ${CMAKE_DL_LIBS})
