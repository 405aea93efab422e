target_sources(weft PRIVATE
  block.cpp
  codebook.cpp
  codec.cpp
  encode.cpp
  grid.cpp
  rows.cpp
  types.cpp
)
