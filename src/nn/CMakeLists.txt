target_sources(weft PRIVATE
  attention.cpp
  kv_cache.cpp
  layers.cpp
  low_rank.cpp
  parameter_file.cpp
  parameters.cpp
  pattern.cpp
  weight.cpp
)
