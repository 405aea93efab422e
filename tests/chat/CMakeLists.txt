weft_test(chat
  calls_test.cpp
  grammar_test.cpp
)
target_link_libraries(chat_test PRIVATE weft_oracle)
