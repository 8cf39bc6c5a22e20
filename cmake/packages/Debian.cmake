# `cpack` in the build tree makes a Debian package of each component, for /usr.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_NAME tenon)
set(CPACK_PACKAGE_CONTACT "The Tenon project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runtime for ONNX models")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/BeforeDebian.cmake)
set(CPACK_COMPONENTS_ALL)

# tenon_add_package(<component> <package> <description> [DEPENDS|RECOMMENDS <text>]...)
macro(tenon_add_package component package description)
  cmake_parse_arguments(arg "" "DEPENDS;RECOMMENDS" "" ${ARGN})
  string(TOUPPER ${component} upper)
  list(APPEND CPACK_COMPONENTS_ALL ${component})
  set(CPACK_DEBIAN_${upper}_PACKAGE_NAME ${package})
  set(CPACK_DEBIAN_${upper}_DESCRIPTION "${description}")
  set(CPACK_DEBIAN_${upper}_PACKAGE_DEPENDS "${arg_DEPENDS}")
  set(CPACK_DEBIAN_${upper}_PACKAGE_RECOMMENDS "${arg_RECOMMENDS}")
endmacro()

# A plugin works with any later core.
set(this_core "libtenon (= ${PROJECT_VERSION})")
set(any_core "libtenon (>= ${PROJECT_VERSION})")
macro(tenon_add_plugin_package plugin description)
  if(TARGET tenon_${plugin})
    string(REPLACE _ - package tenon-${plugin})
    tenon_add_package(${plugin} ${package} "${description}" DEPENDS "${any_core}" ${ARGN})
  endif()
endmacro()

tenon_add_package(runtime libtenon "The core library. It needs a provider to compute."
  RECOMMENDS tenon-cpu)
tenon_add_package(cli tenon "The command line." DEPENDS "${this_core}" RECOMMENDS tenon-compat)
tenon_add_package(compat tenon-compat "Runs programs that were built for ONNX Runtime."
  DEPENDS "${this_core}")
tenon_add_package(sdk libtenon-dev "Headers and CMake files, for programs and plugins."
  DEPENDS "${this_core}")
tenon_add_plugin_package(cpu "The CPU provider." RECOMMENDS libopenblas0-serial)
tenon_add_plugin_package(cuda "The CUDA provider. It needs NVIDIA's driver.")
tenon_add_plugin_package(tensorrt "The TensorRT provider. It needs NVIDIA's driver and TensorRT.")
tenon_add_plugin_package(rocm "The ROCm provider.")
tenon_add_plugin_package(ops_deformable_attention "Operators for deformable attention.")
tenon_add_plugin_package(ops_image_decoder "The operator ImageDecoder.")
if(EXISTS ${PROJECT_BINARY_DIR}/share/tenon/cases)
  tenon_add_package(cases tenon-cases "ONNX's cases, for tenon check-provider.")
  set(CPACK_DEBIAN_CASES_PACKAGE_SHLIBDEPS OFF)  # It would look into each of 10,000 files.
endif()

# Debian has no OpenVINO, so its libraries get a package too, in a folder of Tenon's.
if(TARGET tenon_openvino)
  tenon_add_package(openvino tenon-openvino "The OpenVINO provider."
    DEPENDS "${any_core}, tenon-openvino-runtime (= ${PROJECT_VERSION})")
  tenon_add_package(openvino-runtime tenon-openvino-runtime "OpenVINO's own libraries."
    DEPENDS "libc6, libstdc++6")
  set(CPACK_DEBIAN_OPENVINO-RUNTIME_PACKAGE_SHLIBDEPS OFF)
  get_target_property(search_path tenon_openvino INSTALL_RPATH)
  list(POP_BACK search_path CPACK_TENON_OPENVINO_LIBRARIES)
  list(APPEND CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CPACK_TENON_OPENVINO_LIBRARIES})
  set(CPACK_TENON_OPENVINO_SEARCH_PATH ${search_path})
  set(CPACK_TENON_PATCHELF ${TENON_PATCHELF})
endif()

include(CPack)
