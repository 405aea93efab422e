target_sources(weft PRIVATE
  adam.cpp
  exchange.cpp
  group.cpp
  loss_scale.cpp
  muon.cpp
  optimizer.cpp
  schedule.cpp
  sgd.cpp
  training_step.cpp
)
