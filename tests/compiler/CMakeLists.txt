weft_test(compiler
  fusion_test.cpp
  gpt2_test.cpp
  llama_test.cpp
  memory_plan_test.cpp
  random_graph_test.cpp
)
