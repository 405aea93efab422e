target_sources(weft PRIVATE
  backward.cpp
  transforms.cpp
)
