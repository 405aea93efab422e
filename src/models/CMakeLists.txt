target_sources(weft PRIVATE
  architecture.cpp
  config.cpp
  config_file.cpp
  gpt2.cpp
  language_model.cpp
  llama.cpp
  llama_config.cpp
  rope_config.cpp
  weights.cpp
)
