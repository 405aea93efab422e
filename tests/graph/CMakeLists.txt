weft_test(graph
  tensor_test.cpp
  variable_test.cpp
)
