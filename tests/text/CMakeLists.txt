weft_test(text
  cases.cpp
  gguf_tokenizer_test.cpp
  gpt2_test.cpp
  pipeline_test.cpp
  tokenizer_test.cpp
)
target_link_libraries(text_test PRIVATE weft_oracle)
