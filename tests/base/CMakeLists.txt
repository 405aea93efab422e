weft_test(base
  half_test.cpp
  thread_pool_test.cpp
)
