set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(any_backend any_backend.cc)
target_link_libraries(any_backend PRIVATE tenon_cpp tenon_options)

add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE tenon tenon_options)

add_executable(classify_cpp classify.cc)
target_link_libraries(classify_cpp PRIVATE tenon_cpp tenon_options)

find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
if(DNNL_INCLUDE_DIR)
  file(STRINGS ${DNNL_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h dnnl_2 REGEX "VERSION_MAJOR 2$")
endif()
if(NOT dnnl_2)
  message(STATUS "Tenon: no example provider, which needs oneDNN 2")
  return()
endif()

# onednn/ is a project of its own. Here its find_package(Tenon) is answered by this tree's targets,
# so that the linters and sanitizers reach it. EXCLUDE_FROM_ALL keeps it out of Tenon's install.
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/TenonConfig.cmake)
file(COPY ${PROJECT_BINARY_DIR}/sdk/TenonConfigVersion.cmake
  DESTINATION ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR})
set(TENON_PLUGIN_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/onednn)
add_subdirectory(onednn EXCLUDE_FROM_ALL)
set_target_properties(tenon_onednn PROPERTIES EXCLUDE_FROM_ALL FALSE)
