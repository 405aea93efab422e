weft_test(quant matrix_test.cpp rows_test.cpp)
target_link_libraries(quant_test PRIVATE weft_oracle)
