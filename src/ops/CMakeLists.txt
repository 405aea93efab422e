target_sources(weft PRIVATE
  attention.cpp
  classifier.cpp
  common.cpp
  elementwise.cpp
  loss.cpp
  matmul.cpp
  norm.cpp
  random.cpp
  reduce.cpp
  rope.cpp
  rows.cpp
  sample.cpp
  source.cpp
  variable.cpp
  variable_reader.cpp
  view.cpp
)
