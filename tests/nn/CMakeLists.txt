weft_test(nn layers_test.cpp parameters_test.cpp)
