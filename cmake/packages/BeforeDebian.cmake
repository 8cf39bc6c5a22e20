# Run by CPack on the staged files. A package must not seek libraries in the folders of its builder.

file(GLOB_RECURSE plugins ${CPACK_TEMPORARY_DIRECTORY}/*/libtenon_openvino.so)
foreach(plugin IN LISTS plugins)
  if(NOT CPACK_TENON_PATCHELF)
    message(FATAL_ERROR "The package tenon-openvino needs patchelf. Run scripts/bootstrap.")
  endif()
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND ${CPACK_TENON_PATCHELF} --set-rpath ${CPACK_TENON_OPENVINO_SEARCH_PATH} ${plugin})
endforeach()
