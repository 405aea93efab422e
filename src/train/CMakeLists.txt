target_sources(weft PRIVATE
  batch.cpp
  stepper.cpp
)
