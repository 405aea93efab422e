add_executable(cpu_probe cpu_probe.cpp ${PROJECT_SOURCE_DIR}/apps/cli/measure.cpp)
weft_target(cpu_probe)
target_include_directories(cpu_probe PRIVATE ${PROJECT_SOURCE_DIR}/apps/cli)
target_link_libraries(cpu_probe PRIVATE weft)

set(cli ${PROJECT_SOURCE_DIR}/apps/cli)
add_executable(agents_bench agents.cpp
  ${cli}/format.cpp ${cli}/measure.cpp ${cli}/profile.cpp ${cli}/terminal.cpp ${cli}/stop_signal.cpp
  ${cli}/wording.cpp)
weft_target(agents_bench)
target_include_directories(agents_bench PRIVATE ${cli})
target_link_libraries(agents_bench PRIVATE weft weft_program_platform)
