weft_test(generate
  batch_test.cpp
  block_pool_test.cpp
  conversation_test.cpp
  decoder_test.cpp
  draft_test.cpp
  generator_test.cpp
  lockstep_test.cpp
  prediction_test.cpp
  published_gpt2_test.cpp
  score_test.cpp
  step_plan_test.cpp
  stop_filter_test.cpp
)
target_link_libraries(generate_test PRIVATE weft_oracle)
