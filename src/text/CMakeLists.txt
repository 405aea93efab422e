target_sources(weft PRIVATE
  added_tokens.cpp
  bpe.cpp
  bpe_trainer.cpp
  byte_spelling.cpp
  definition.cpp
  encoder.cpp
  end_tokens.cpp
  gguf_tokenizer.cpp
  gguf_words.cpp
  hugging_face_classes.cpp
  hugging_face_config.cpp
  hugging_face_read.cpp
  hugging_face_stages.cpp
  hugging_face_write.cpp
  limits.cpp
  merges.cpp
  normalizer.cpp
  sentence_piece.cpp
  splitter.cpp
  tokenizer.cpp
  tokenizer_files.cpp
  trust.cpp
  typed_tokens.cpp
  word_piece.cpp
)
add_subdirectory(jinja)

if(EMSCRIPTEN)
  target_sources(weft PRIVATE unicode_browser.cpp)
  return()
endif()
target_sources(weft PRIVATE unicode_native.cpp)

# Not every packaging of PCRE2 or utf8proc has a CMake config.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
weft_import_library(pcre2-8 REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
weft_import_library(utf8proc REQUIRED)
target_include_directories(weft SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
weft_link(weft::pcre2-8 weft::utf8proc)
