# Makes the package python/tenon in the build tree.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include(), end='')"
  OUTPUT_VARIABLE numpy_headers COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi py.typed)
set(copies)
foreach(file IN LISTS files)
  set(copy ${PROJECT_BINARY_DIR}/python/${file})
  add_custom_command(OUTPUT ${copy} DEPENDS ${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${copy})
  list(APPEND copies ${copy})
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION ./${folder} COMPONENT wheel-runtime EXCLUDE_FROM_ALL)
endforeach()

nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS ${copies}
  native/arrays.cc
  native/calls.cc
  native/module.cc
  native/operators.cc
  native/options.cc
  native/session.cc
  native/values.cc)
target_include_directories(tenon_python SYSTEM PRIVATE ${numpy_headers})
target_link_libraries(tenon_python PRIVATE tenon_cpp tenon_options)
set_target_properties(tenon_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tenon
  INSTALL_RPATH $ORIGIN/lib)
install(TARGETS tenon_python LIBRARY DESTINATION tenon COMPONENT wheel-runtime EXCLUDE_FROM_ALL)
tenon_install_notices(wheel-runtime EXCLUDE_FROM_ALL PREFIX tenon PYTHON nanobind)
