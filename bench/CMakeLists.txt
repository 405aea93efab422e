add_executable(cpu_probe cpu_probe.cpp ${PROJECT_SOURCE_DIR}/apps/cli/measure.cpp)
weft_target(cpu_probe)
target_include_directories(cpu_probe PRIVATE ${PROJECT_SOURCE_DIR}/apps/cli)
target_link_libraries(cpu_probe PRIVATE weft)

set(cli ${PROJECT_SOURCE_DIR}/apps/cli)
add_library(weft_bench_support OBJECT
  ${cli}/format.cpp ${cli}/measure.cpp ${cli}/profile.cpp ${cli}/terminal.cpp ${cli}/stop_signal.cpp
  ${cli}/wording.cpp)
weft_target(weft_bench_support)
target_include_directories(weft_bench_support PUBLIC ${cli})
target_link_libraries(weft_bench_support PUBLIC weft weft_program_platform)

foreach(name agents resnet)
  add_executable(${name}_bench ${name}.cpp)
  weft_target(${name}_bench)
  target_link_libraries(${name}_bench PRIVATE weft_bench_support weft_program_platform)
endforeach()
