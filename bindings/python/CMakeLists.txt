# Makes the package python/tenon in the build tree.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tenon)
set(copies)
foreach(file __init__.py _arrays.py _errors.py _native.pyi _plugins.py _session.py py.typed)
  add_custom_command(OUTPUT ${package}/${file} DEPENDS tenon/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/tenon/${file} ${package}/${file})
  list(APPEND copies ${package}/${file})
endforeach()

nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS native.cc ${copies})
target_link_libraries(tenon_python PRIVATE tenon_cpp tenon_options)
set_target_properties(tenon_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
