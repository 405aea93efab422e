add_executable(cpu_probe cpu_probe.cpp ${PROJECT_SOURCE_DIR}/apps/cli/measure.cpp)
weft_target(cpu_probe)
target_include_directories(cpu_probe PRIVATE ${PROJECT_SOURCE_DIR}/apps/cli)
target_link_libraries(cpu_probe PRIVATE weft)
