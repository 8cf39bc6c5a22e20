# Lets scikit-build-core make a wheel from a finished build, TENON_BUILD_DIR, and compile nothing.
cmake_minimum_required(VERSION 3.25)
project(TenonPrebuilt LANGUAGES NONE)

install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND \"${CMAKE_COMMAND}\" --install \"${TENON_BUILD_DIR}\" --strip
    --component wheel-${TENON_WHEEL} --prefix \"\${CMAKE_INSTALL_PREFIX}\")"
  COMPONENT wheel-${TENON_WHEEL})
