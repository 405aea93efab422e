target_sources(weft PRIVATE
  batch_generator.cpp
  decoder.cpp
  generator.cpp
  inference.cpp
  score.cpp
  stop_filter.cpp
)
