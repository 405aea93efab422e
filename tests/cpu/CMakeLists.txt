weft_test(cpu
  attention_test.cpp
  backend_test.cpp
  maps_test.cpp
  memory_test.cpp
  products_test.cpp
)
