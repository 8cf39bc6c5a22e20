# tenon_install_notices(<component> [EXCLUDE_FROM_ALL] [PREFIX <folder>]
#                       [PYTHON <distribution>...] [SYSTEM <Debian package>...])
#
# Installs the licences of others' code that is part of a component's files, in
# share/doc/tenon/<component>. Those that this machine does not have are left out.
function(tenon_install_notices component)
  cmake_parse_arguments(PARSE_ARGV 1 arg EXCLUDE_FROM_ALL PREFIX "PYTHON;SYSTEM")
  set(options COMPONENT ${component})
  if(arg_EXCLUDE_FROM_ALL)
    list(APPEND options EXCLUDE_FROM_ALL)
  endif()
  cmake_path(APPEND arg_PREFIX share/doc/tenon ${component} OUTPUT_VARIABLE destination)

  foreach(name IN LISTS arg_PYTHON)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c [[
import importlib.metadata, sys
files = importlib.metadata.files(sys.argv[1])
print(next(f.locate().with_name("licenses") for f in files if f.match("*.dist-info/METADATA")), end="")]]
        ${name}
      OUTPUT_VARIABLE folder ERROR_QUIET)
    if(IS_DIRECTORY "${folder}")
      install(DIRECTORY ${folder}/ DESTINATION ${destination}/${name} ${options})
    endif()
  endforeach()
  foreach(name IN LISTS arg_SYSTEM)
    if(EXISTS /usr/share/doc/${name}/copyright)
      file(REAL_PATH /usr/share/doc/${name}/copyright file)
      install(FILES ${file} DESTINATION ${destination}/${name} ${options})
    endif()
  endforeach()
endfunction()

# For a plugin that links CUDA's runtime statically: in its component, and in its wheel.
function(tenon_install_cuda_notice plugin)
  set(notice ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda-runtime.txt)
  install(FILES ${notice} DESTINATION share/doc/tenon/${plugin} COMPONENT ${plugin})
  install(FILES ${notice} DESTINATION tenon_${plugin} COMPONENT wheel-${plugin} EXCLUDE_FROM_ALL)
endfunction()
