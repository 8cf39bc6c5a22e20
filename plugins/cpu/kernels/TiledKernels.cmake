# Adds to <target> the kernels that need no library, for each instruction set of its processor.
function(tenon_add_tiled_kernels target)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  foreach(name channelwise convolution gemm integer_chunk integer_convolution integer_gemm
      integer_winograd isa low_bit_gemm quantize separable_convolution transpose winograd
      winograd_tiles)
    target_sources(${target} PRIVATE ${here}/${name}.cc)
  endforeach()

  set(files microkernels_portable integer_microkernels_portable)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND files microkernels_avx2 microkernels_avx512 microkernels_bf16
      integer_microkernels_avx2 integer_microkernels_vnni integer_winograd_avx2)
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    list(APPEND files microkernels_neon integer_microkernels_neon integer_microkernels_neon_dot)
  endif()
  set(dot_options -march=armv8.2-a+dotprod)
  set(avx2_options -mavx2 -mfma)
  set(avx512_options -mavx512f -mfma)
  set(bf16_options -mavx512f -mavx512bw -mavx512bf16 -mfma)
  set(vnni_options -mavx512f -mavx512vl -mavx512bw -mavx512dq -mavx512vnni -mfma)
  # A tile needs nearly every register, so it spills if GCC hoists its loads.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(keep_order -fno-schedule-insns)
  endif()
  foreach(file IN LISTS files)
    string(REGEX REPLACE ".*_" "" isa ${file})
    set(source ${here}/${file}.cc)
    target_sources(${target} PRIVATE ${source})
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${${isa}_options} ${keep_order})
    if(file MATCHES ^integer)
      # Or a loop that clamps floats is not vectorised.
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)
    endif()
  endforeach()
endfunction()
