# How a plugin is built, in Tenon's own tree and after find_package(Tenon) alike.
#
# tenon_add_plugin(<name> [DIRECTORY <folder>] SOURCES <file>...)
#
# Makes the target tenon_<name>, whose file libtenon_<name>.so exports the entry point and nothing
# else. The name of an operator library starts with ops_. The file is installed in
# lib/tenon/plugins, as the component <name>. With DIRECTORY it is built there and not installed.
#
# These variables apply to each plugin that is added while they are set:
#   TENON_PLUGIN_OUTPUT_DIRECTORY  where to build it, in place of CMake's default
#   TENON_PLUGIN_LINK_LIBRARIES    what it links besides Tenon::plugin
function(tenon_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" DIRECTORY SOURCES)
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "expected tenon_add_plugin(<name> [DIRECTORY <folder>] SOURCES <file>...)")
  endif()
  if(NOT name MATCHES "^[a-z0-9_]+$")
    message(FATAL_ERROR "plugin \"${name}\": expected a name of a-z, 0-9 and _")
  endif()

  set(target tenon_${name})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE Tenon::plugin ${TENON_PLUGIN_LINK_LIBRARIES})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    LINK_DEPENDS ${exports})

  if(NOT arg_DIRECTORY)
    set(arg_DIRECTORY ${TENON_PLUGIN_OUTPUT_DIRECTORY})
    install(TARGETS ${target} LIBRARY DESTINATION lib/tenon/plugins COMPONENT ${name})
  endif()
  if(arg_DIRECTORY)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${arg_DIRECTORY})
  endif()
endfunction()
