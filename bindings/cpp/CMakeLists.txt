add_library(tenon_cpp INTERFACE)
target_include_directories(tenon_cpp INTERFACE include)
target_link_libraries(tenon_cpp INTERFACE tenon)
