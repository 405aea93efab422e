weft_test(nn layers_test.cpp)
