target_sources(weft PRIVATE
  added_tokens.cpp
  bpe.cpp
  byte_spelling.cpp
  hugging_face_read.cpp
  hugging_face_write.cpp
  splitter.cpp
  tokenizer.cpp
)

# Not every packaging of PCRE2 has a CMake config.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
target_include_directories(weft SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(weft PRIVATE ${PCRE2_LIBRARY})
