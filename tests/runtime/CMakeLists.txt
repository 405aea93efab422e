weft_test(runtime
  memory_test.cpp
)
