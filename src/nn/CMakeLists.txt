target_sources(weft PRIVATE
  attention.cpp
  attention_layer.cpp
  convolution.cpp
  file_layout.cpp
  layers.cpp
  low_rank.cpp
  parameter_file.cpp
  parameters.cpp
  pattern.cpp
  weight.cpp
)
