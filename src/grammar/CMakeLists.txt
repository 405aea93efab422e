target_sources(weft PRIVATE
  characters.cpp
  expressions.cpp
  grammar.cpp
  matcher.cpp
  numbers.cpp
  pattern.cpp
  schema.cpp
  schema_keywords.cpp
  string_formats.cpp
  token_trie.cpp
)
