# What `cmake --install` lays out. No file in it names the prefix, so the tree can be moved.
# Each plugin is a further component, which tenon_add_plugin declares.

include(CMakePackageConfigHelpers)

install(TARGETS tenon tenon_plugin_api EXPORT TenonTargets
  LIBRARY DESTINATION lib COMPONENT runtime
  INCLUDES DESTINATION include)
install(TARGETS tenon_cli RUNTIME DESTINATION bin COMPONENT cli)

tenon_install_notices(runtime PYTHON onnx SYSTEM libxxhash-dev)
tenon_install_notices(cli SYSTEM libcli11-dev libfmt-dev nlohmann-json3-dev)
tenon_install_notices(cpu SYSTEM libhwy-dev)

install(DIRECTORY bindings/c/include/ bindings/cpp/include/ plugin_api/include/
  DESTINATION include COMPONENT sdk)

set(generated ${PROJECT_BINARY_DIR}/sdk)
write_basic_package_version_file(${generated}/TenonConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION lib/cmake/Tenon COMPONENT sdk)
install(FILES
  cmake/sdk/TenonConfig.cmake cmake/sdk/TenonPlugin.cmake cmake/sdk/plugin.map
  ${generated}/TenonConfigVersion.cmake
  DESTINATION lib/cmake/Tenon COMPONENT sdk)

foreach(package tenon tenon-plugin)
  configure_file(cmake/sdk/${package}.pc.in ${generated}/${package}.pc @ONLY)
  install(FILES ${generated}/${package}.pc DESTINATION lib/pkgconfig COMPONENT sdk)
endforeach()
