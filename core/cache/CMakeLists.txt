add_library(tenon_core_cache STATIC cache.cc code_identity.cc digest.cc known_digests.cc)
target_include_directories(tenon_core_cache SYSTEM PRIVATE ${TENON_XXHASH_INCLUDE_DIR})
target_link_libraries(tenon_core_cache PUBLIC tenon_core_graph PRIVATE tenon_options ${CMAKE_DL_LIBS})
