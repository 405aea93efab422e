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
set_property(SOURCE ${sources} TARGET_DIRECTORY weft APPEND PROPERTY
  COMPILE_OPTIONS -isystem${WEFT_VULKAN_INCLUDE_DIR} -isystem${WEFT_VMA_INCLUDE_DIR})
target_link_libraries(weft PRIVATE
  glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits)
