weft_test(optim optimizer_test.cpp schedule_test.cpp)
