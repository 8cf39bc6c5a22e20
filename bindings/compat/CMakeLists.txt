# Makes lib/tenon/compat. Both libraries are loaded into other people's programs, so they are plain C
# and are never sanitized.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tenon/compat)
add_compile_options(-Wall -Wextra $<$<BOOL:${TENON_WARNINGS_AS_ERRORS}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
link_libraries(${CMAKE_DL_LIBS})

add_library(tenon_redirect MODULE redirect.c)
set_target_properties(tenon_redirect PROPERTIES PREFIX "" OUTPUT_NAME redirect)

# A program asks for the symbol version of the release that it was linked with. Symbols without a
# version satisfy it, provided that the library knows the version's name.
set(nodes "")
foreach(minor RANGE 48)
  foreach(patch RANGE 7)
    string(APPEND nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(versions ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${versions} CONTENT "${nodes}")

add_library(tenon_forward MODULE forward.c)
target_include_directories(tenon_forward PRIVATE ../c/include)
target_link_libraries(tenon_forward PRIVATE Threads::Threads)
target_link_options(tenon_forward PRIVATE
  LINKER:--version-script=${versions} LINKER:-soname,libonnxruntime.so.1)
set_target_properties(tenon_forward PROPERTIES OUTPUT_NAME onnxruntime LINK_DEPENDS ${versions})

# Old releases have their whole version as the SONAME. These are copies, since wheels hold no links.
set(names 1)
foreach(minor RANGE 8 18)
  list(APPEND names 1.${minor}.0 1.${minor}.1)
endforeach()
list(APPEND names 1.8.2 1.16.2 1.16.3 1.17.2 1.17.3)
foreach(name IN LISTS names)
  add_custom_command(TARGET tenon_forward POST_BUILD VERBATIM
    COMMAND cp $<TARGET_FILE:tenon_forward> $<TARGET_FILE:tenon_forward>.${name})
endforeach()

install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib/tenon COMPONENT compat)
