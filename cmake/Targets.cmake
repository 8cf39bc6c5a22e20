# The kinds of target that Tenon builds. The build tree is laid out like an install.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Linked by all of Tenon's own targets, and by no third-party code.
add_library(tenon_options INTERFACE)
target_compile_options(tenon_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>
  # GCC 12 reports overlapping copies in std::string concatenation that cannot happen (bug 105329).
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>
  $<$<BOOL:${TENON_WARNINGS_AS_ERRORS}>:-Werror>)
if(TENON_SANITIZE)
  target_compile_options(tenon_options INTERFACE
    -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(tenon_options INTERFACE -fsanitize=address,undefined)
elseif(TENON_SANITIZE_THREADS)
  target_compile_options(tenon_options INTERFACE -fsanitize=thread)
  target_link_options(tenon_options INTERFACE -fsanitize=thread)
endif()
if(TENON_FUZZ)
  target_compile_options(tenon_options INTERFACE -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
  # Clang puts the sanitizers' runtime into the program alone.
  target_link_libraries(tenon_options INTERFACE -Wl,-z,undefs)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/sdk/TenonPlugin.cmake)
set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tenon/plugins)
set(TENON_PLUGIN_LINK_LIBRARIES tenon_options)
