target_sources(weft PRIVATE
  node.cpp
  scope.cpp
  tensor.cpp
)
