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

add_custom_target(tenon_compat)
add_dependencies(tenon_compat tenon_redirect)

# tenon_add_forwarder(<target> <suffix> <source or object>)
function(tenon_add_forwarder target suffix code)
  string(REGEX REPLACE "so$" "so.1" soname libonnxruntime${suffix})
  add_library(${target} MODULE ${code})
  target_link_libraries(${target} PRIVATE Threads::Threads)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${versions} LINKER:-soname,${soname})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME onnxruntime SUFFIX ${suffix} LINK_DEPENDS ${versions})
  add_dependencies(tenon_compat ${target})
endfunction()

include_directories(../c/include)
add_library(tenon_forward_code OBJECT forward.c)

# Old releases have their whole version as the SONAME. Each name is a library, and no link: wheels
# hold none, and what is opened by path then serves those who ask for its SONAME, as Java's JNI does.
set(suffixes .so .so.1 .so.1.8.2 .so.1.16.2 .so.1.16.3 .so.1.17.2 .so.1.17.3)
foreach(minor RANGE 8 18)
  list(APPEND suffixes .so.1.${minor}.0 .so.1.${minor}.1)
endforeach()
foreach(suffix IN LISTS suffixes)
  tenon_add_forwarder(tenon_forward${suffix} ${suffix} $<TARGET_OBJECTS:tenon_forward_code>)
endforeach()

# For Python's path. Packages ask the metadata whether onnxruntime is installed, and which release.
# It has the older form, since tools leave a second dist-info out of a wheel.
file(STRINGS ../c/include/tenon/ort_api.h api_version REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" api_version ${api_version})
set(python ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python)
configure_file(alias.py ${python}/onnxruntime/__init__.py COPYONLY)
file(CONFIGURE OUTPUT ${python}/onnxruntime.egg-info/PKG-INFO CONTENT [[
Metadata-Version: 2.1
Name: onnxruntime
Version: 1.${api_version}.0
Summary: Tenon, under onnxruntime's name
]])

# Some packages, such as onnxruntime-genai, load the library that they find in that one.
tenon_add_forwarder(tenon_forward_python .so.1 forward.c)
target_compile_definitions(tenon_forward_python PRIVATE TENON_WAY_TO_LIB="../../../../../")
set_target_properties(tenon_forward_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${python}/onnxruntime/capi)

install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib/tenon COMPONENT compat
  PATTERN __pycache__ EXCLUDE)
