# A copy, because the loader would give the core's own CPU provider for the same file.
# It needs an OpenBLAS of its own too, since each copy guards that library with its own lock.
set(private ${folder}/elsewhere/for_simulated)
set(cpu_copy ${private}/plugins/cpu_for_simulated.so)
add_custom_command(OUTPUT ${cpu_copy} DEPENDS tenon_cpu
  COMMAND ${CMAKE_COMMAND} -E make_directory ${private}/plugins
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${TENON_OPENBLAS} ${private}/libtenon-openblas.so
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:tenon_cpu> ${cpu_copy})

tenon_add_plugin(simulated DIRECTORY ${folder}
  SOURCES borrowed_cpu.cc cpu_task.cc hardware.cc provider.cc ${cpu_copy})
target_compile_options(tenon_simulated PRIVATE -O0)
target_link_libraries(tenon_simulated PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(borrowed_cpu.cc PROPERTIES COMPILE_DEFINITIONS CPU_COPY="${cpu_copy}")
