weft_test(optim exchange_test.cpp optimizer_test.cpp rules_test.cpp schedule_test.cpp)
target_link_libraries(optim_test PRIVATE weft_oracle)
