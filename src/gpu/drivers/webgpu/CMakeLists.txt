set(sources
  adapters.cpp
  api.cpp
  device.cpp
  objects.cpp
)
target_sources(weft PRIVATE ${sources})
weft_include_for(${sources} FOLDERS ${WEFT_WGPU_INCLUDE_DIR})
weft_link(weft::wgpu_native)
