target_sources(weft PRIVATE
  adapter.cpp
  adapter_base.cpp
  adapter_config.cpp
  adapter_names.cpp
  adapter_stack.cpp
  architecture.cpp
  cache.cpp
  config.cpp
  config_file.cpp
  convert.cpp
  families/bert.cpp
  family.cpp
  file_plan.cpp
  fingerprint.cpp
  fresh_adapter.cpp
  gguf_adapter.cpp
  gguf_config.cpp
  gguf_keys.cpp
  host_tensor.cpp
  language_model.cpp
  layers/attention.cpp
  layers/convolution.cpp
  layers/delta_net.cpp
  layers/experts.cpp
  layers/mlp.cpp
  model_file.cpp
  model_paths.cpp
  origin.cpp
  placement.cpp
  pooling.cpp
  precision.cpp
  preview.cpp
  quantization.cpp
  rope_config.cpp
  rope_settings.cpp
  rounding.cpp
  standard_family.cpp
  token_table.cpp
  transformer.cpp
  weight_types.cpp
  weights.cpp
  windows.cpp
)

# Watching the folder finds a new family. A glob that is checked at each build would make Ninja report
# work even when all is current.
file(GLOB families families/*.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS families)
target_sources(weft PRIVATE ${families})
