target_sources(weft PRIVATE
  fail.cpp
  types.cpp
)
