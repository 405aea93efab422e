weft_test(autograd
  gradient_test.cpp
)
