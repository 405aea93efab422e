weft_test(base
  file_test.cpp
  half_test.cpp
  overflow_test.cpp
  sha256_test.cpp
  thread_pool_test.cpp
  utf8_test.cpp
)
