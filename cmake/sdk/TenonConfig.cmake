# find_package(Tenon) gives:
#   Tenon::tenon      libtenon.so with its C and C++ headers, for programs
#   Tenon::plugin     the headers for plugins, which link nothing of Tenon's
#   tenon_add_plugin  see TenonPlugin.cmake
#   Tenon_PLUGIN_DIR  the folder in which this install looks for plugins

if(CMAKE_VERSION VERSION_LESS 3.22)
  set(Tenon_FOUND FALSE)
  set(Tenon_NOT_FOUND_MESSAGE "expected CMake 3.22 or newer, found ${CMAKE_VERSION}")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake)
cmake_path(SET Tenon_PLUGIN_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../tenon/plugins)
