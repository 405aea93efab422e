target_sources(weft PRIVATE
  attention.cpp
  layers.cpp
  low_rank.cpp
  parameter_file.cpp
  parameters.cpp
  pattern.cpp
  weight.cpp
)
