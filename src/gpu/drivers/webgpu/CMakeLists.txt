set(sources
  adapters.cpp
  api.cpp
  device.cpp
  objects.cpp
)
target_sources(weft PRIVATE ${sources})
set_property(SOURCE ${sources} TARGET_DIRECTORY weft APPEND PROPERTY
  COMPILE_OPTIONS -isystem${WEFT_WGPU_INCLUDE_DIR})
target_link_libraries(weft PRIVATE weft::wgpu_native)
