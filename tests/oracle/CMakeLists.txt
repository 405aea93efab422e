# PyTorch's answers are compiled in, so that the tests run from any folder.
foreach(name blocks chat_templates gpt2 pipelines smollm2 tiny_gpt2 tiny_llama)
  string(TOUPPER ${name} upper)
  file(READ ${name}.json ${upper}_ANSWERS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.json)
endforeach()
configure_file(answers.cpp.in answers.cpp @ONLY)

add_library(weft_oracle STATIC tiny_gpt2.cpp tiny_llama.cpp ${CMAKE_CURRENT_BINARY_DIR}/answers.cpp)
weft_target(weft_oracle)
target_compile_options(weft_oracle PRIVATE -O0)
target_link_libraries(weft_oracle PUBLIC weft_test_support)
