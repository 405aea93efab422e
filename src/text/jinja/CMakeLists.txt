target_sources(weft PRIVATE
  builtins.cpp
  evaluator.cpp
  expression_parser.cpp
  filters.cpp
  lexer.cpp
  methods.cpp
  operators.cpp
  parser.cpp
  printing.cpp
  template.cpp
  tests.cpp
  text.cpp
  value.cpp
)
