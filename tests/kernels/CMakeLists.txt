add_library(kernel_tests OBJECT integer_gemm_test.cc kernels_test.cc)
target_link_libraries(kernel_tests PUBLIC tenon_cpu_kernels PRIVATE tenon_options GTest::gtest)
target_compile_options(kernel_tests PRIVATE -O0)
tenon_add_test(kernels_test SOURCES $<TARGET_OBJECTS:kernel_tests> LIBRARIES tenon_cpu_kernels)

# The same tests of the microkernels for AVX-512, VNNI and BF16, on machines that lack those.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tenon_add_test(emulated_avx512_test SOURCES emulated/avx512.cc LIBRARIES kernel_tests)
  target_include_directories(emulated_avx512_test PRIVATE emulated)
  target_compile_options(emulated_avx512_test PRIVATE -Wno-psabi -O0)
endif()
