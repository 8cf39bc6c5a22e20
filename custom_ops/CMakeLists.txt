# Operator libraries, a folder each. One whose dependencies are missing is left out.
add_subdirectory(deformable_attention)
add_subdirectory(example)
add_subdirectory(image_decoder)
