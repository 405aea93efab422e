weft_test(text
  bpe_trainer_test.cpp
  cases.cpp
  chat_template_test.cpp
  gguf_tokenizer_test.cpp
  gpt2_test.cpp
  jinja_test.cpp
  older_files_test.cpp
  pipeline_test.cpp
  tokenizer_test.cpp
)
target_link_libraries(text_test PRIVATE weft_oracle)
