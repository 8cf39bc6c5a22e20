tenon_add_plugin(builder DIRECTORY ${folder} SOURCES tensorrt.cc)
target_link_libraries(tenon_builder PRIVATE tenon_tensorrt_logic emulated_gpu)
target_compile_options(tenon_builder PRIVATE -O0)

# The rest are written against the vendor's headers, and have the names of its libraries.
if(NOT CUDAToolkit_FOUND OR NOT TENON_CUDNN_INCLUDE_DIR)
  return()
endif()

function(add_stand_in source file)
  add_library(stand_in_${source} MODULE ${source}.cc)
  target_include_directories(stand_in_${source} SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${TENON_CUDNN_INCLUDE_DIR})
  target_link_libraries(stand_in_${source} PRIVATE emulated_gpu tenon_options)
  target_compile_options(stand_in_${source} PRIVATE -O0)
  set_target_properties(stand_in_${source} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder}/stand_ins)
endfunction()

file(STRINGS ${TENON_CUDNN_INCLUDE_DIR}/cudnn_version.h major REGEX "define CUDNN_MAJOR")
string(REGEX MATCH "[0-9]+" major "${major}")
add_stand_in(cublas libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
add_stand_in(cudnn libcudnn.so.${major})
add_stand_in(driver libcuda.so.1)
target_link_libraries(tenon_emulated PRIVATE tenon_cuda_libraries)
set_source_files_properties(../plugin.cc TARGET_DIRECTORY tenon_emulated
  PROPERTIES COMPILE_DEFINITIONS TENON_WITH_STAND_INS)
