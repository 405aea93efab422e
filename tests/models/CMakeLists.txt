weft_test(models
  activations_test.cpp
  adapter_test.cpp
  cache_test.cpp
  embedding_test.cpp
  families_test.cpp
  files_test.cpp
  gguf_test.cpp
  gpt2_test.cpp
  llama_test.cpp
  lora_plan_test.cpp
  merge_test.cpp
  range_test.cpp
  travel_test.cpp
)
target_link_libraries(models_test PRIVATE weft_oracle)
