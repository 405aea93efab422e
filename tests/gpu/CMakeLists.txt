add_subdirectory(drivers)

weft_test(gpu
  limits_test.cpp
  probe_test.cpp
  shader_test.cpp
  tile_layout_test.cpp
  tuner_test.cpp
)
