# PyTorch's answers are compiled in, so that the tests run from any folder.
file(READ tiny_gpt2.json TINY_GPT2_ANSWERS)
file(READ gpt2.json GPT2_ANSWERS)
file(READ blocks.json BLOCK_ANSWERS)
file(READ pipelines.json PIPELINE_ANSWERS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  tiny_gpt2.json gpt2.json blocks.json pipelines.json)
configure_file(answers.cpp.in answers.cpp @ONLY)

add_library(weft_oracle STATIC tiny_gpt2.cpp ${CMAKE_CURRENT_BINARY_DIR}/answers.cpp)
weft_target(weft_oracle)
target_compile_options(weft_oracle PRIVATE -O0)
target_link_libraries(weft_oracle PUBLIC weft_test_support)
