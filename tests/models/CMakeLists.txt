weft_test(models files_test.cpp gguf_test.cpp gpt2_test.cpp llama_test.cpp)
target_link_libraries(models_test PRIVATE weft_oracle)
