cmake_minimum_required(VERSION 3.22)
project(TenonOneDnn VERSION 1.0.0 LANGUAGES CXX)

find_package(Tenon 0.1 REQUIRED)
# Not find_package(dnnl), which on Debian also wants OpenCL's headers.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

tenon_add_plugin(onednn SOURCES operators.cc plugin.cc steps.cc)
target_include_directories(tenon_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
# The OpenMP runtime must be the one that oneDNN links, whichever compiler builds this.
target_link_libraries(tenon_onednn PRIVATE ${DNNL_LIBRARY} gomp)
target_compile_definitions(tenon_onednn PRIVATE PLUGIN_VERSION="${PROJECT_VERSION}")
