target_sources(weft PRIVATE
  batch_generator.cpp
  block_pool.cpp
  conversation.cpp
  decoder.cpp
  drafter.cpp
  generator.cpp
  inference.cpp
  lockstep.cpp
  pipeline.cpp
  rows.cpp
  run.cpp
  sampling.cpp
  score.cpp
  snapshots.cpp
  speculation.cpp
  stop_filter.cpp
)
