add_subdirectory(drivers)

weft_test(gpu
  shader_test.cpp
  tile_layout_test.cpp
  tuner_test.cpp
)
