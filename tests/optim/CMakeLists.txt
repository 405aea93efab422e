weft_test(optim adamw_test.cpp schedule_test.cpp)
