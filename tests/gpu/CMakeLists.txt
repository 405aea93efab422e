add_subdirectory(drivers)

weft_test(gpu
  limits_test.cpp
  methods_test.cpp
  overflow_test.cpp
  probe_test.cpp
  shader_test.cpp
  tile_layout_test.cpp
  tuner_test.cpp
  watchdog_test.cpp
  watched_device.cpp
)

# For `./check gpus`, which has other makers' compilers build the kernels.
add_executable(compile_kernels EXCLUDE_FROM_ALL compile_kernels.cpp)
weft_target(compile_kernels)
target_link_libraries(compile_kernels PRIVATE weft)
