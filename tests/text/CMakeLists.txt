weft_test(text
  gpt2_test.cpp
  tokenizer_test.cpp
)
