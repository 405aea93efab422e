target_sources(weft PRIVATE
  decoder.cpp
  generator.cpp
  inference.cpp
  score.cpp
  stop_filter.cpp
)
