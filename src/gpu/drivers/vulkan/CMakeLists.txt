set(sources
  adapters.cpp
  api.cpp
  buffer.cpp
  context.cpp
  device.cpp
  glsl.cpp
  hazards.cpp
  instance.cpp
  physical_device.cpp
  pipeline.cpp
  pipeline_cache.cpp
  queue.cpp
  recording.cpp
  vma.cpp
)
target_sources(weft PRIVATE ${sources})
weft_include_for(${sources} FOLDERS ${WEFT_VULKAN_INCLUDE_DIR} ${WEFT_VMA_INCLUDE_DIR})
weft_link(glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits)
