target_sources(weft PRIVATE
  backward.cpp
  check_gradients.cpp
  custom_op.cpp
  early_reads.cpp
  transforms.cpp
)
