target_sources(weft PRIVATE
  calls.cpp
  chat_template.cpp
  formats.cpp
  history.cpp
  infill.cpp
  message_json.cpp
  rendered_text.cpp
  reply_grammar.cpp
  reply_reader.cpp
)
