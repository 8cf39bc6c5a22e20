add_subdirectory(kit)
add_subdirectory(cpu)
add_subdirectory(openvino)
