target_sources(weft PRIVATE
  batch_generator.cpp
  block_pool.cpp
  conversation.cpp
  decoder.cpp
  generator.cpp
  inference.cpp
  pipeline.cpp
  run.cpp
  sampling.cpp
  score.cpp
  snapshots.cpp
  stop_filter.cpp
)
