weft_test(autograd
  gradient_test.cpp
  transforms_test.cpp
)
