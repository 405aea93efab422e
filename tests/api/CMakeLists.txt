weft_test(api
  compile_test.cpp
)
