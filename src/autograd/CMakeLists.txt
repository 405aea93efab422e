target_sources(weft PRIVATE
  backward.cpp
  check_gradients.cpp
  custom_op.cpp
  transforms.cpp
)
