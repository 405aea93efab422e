weft_test(cpu
  backend_test.cpp
  maps_test.cpp
)
