target_sources(weft PRIVATE
  batch_generator.cpp
  conversation.cpp
  decoder.cpp
  generator.cpp
  inference.cpp
  score.cpp
  stop_filter.cpp
)
