# PyTorch's answers are compiled in, so that the tests run from any folder.
file(GLOB answer_files *.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS . ${answer_files})
foreach(path ${answer_files})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND ANSWERS "    {\"${name}\", R\"json(${text})json\"},\n")
endforeach()
configure_file(answers.cpp.in answers.cpp @ONLY)

add_library(weft_oracle STATIC
  families.cpp tiny_gpt2.cpp tiny_llama.cpp ${CMAKE_CURRENT_BINARY_DIR}/answers.cpp)
weft_target(weft_oracle)
weft_optimise(weft_oracle 0)
target_compile_options(weft_oracle PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wno-overlength-strings>)
set_property(SOURCE families.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(weft_oracle PUBLIC weft_test_support)
