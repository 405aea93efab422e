target_sources(weft PRIVATE
  attention.cpp
  layers.cpp
  parameters.cpp
  weight.cpp
)
