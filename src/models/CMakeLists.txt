target_sources(weft PRIVATE
  adapter.cpp
  architecture.cpp
  config.cpp
  config_file.cpp
  convert.cpp
  gguf_config.cpp
  gguf_layout.cpp
  gpt2.cpp
  host_tensor.cpp
  language_model.cpp
  llama.cpp
  llama_config.cpp
  model_file.cpp
  rope_config.cpp
  weight_types.cpp
  weights.cpp
)
