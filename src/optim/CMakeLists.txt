target_sources(weft PRIVATE
  adamw.cpp
  loss_scale.cpp
  schedule.cpp
  training_step.cpp
)
