weft_test(nn layers_test.cpp parameters_test.cpp pytorch_test.cpp)
target_link_libraries(nn_test PRIVATE weft_oracle)
