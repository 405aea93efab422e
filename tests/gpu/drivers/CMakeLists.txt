if(NOT WEFT_WEBGPU AND NOT WEFT_VULKAN)
  return()
endif()

weft_test(drivers
  fixture.cpp
  failure_test.cpp
  open_test.cpp
  pacing_test.cpp
  visibility_test.cpp
  work_test.cpp
)
set_property(SOURCE fixture.cpp PROPERTY COMPILE_DEFINITIONS
  $<$<BOOL:${WEFT_WEBGPU}>:WEFT_WEBGPU> $<$<BOOL:${WEFT_VULKAN}>:WEFT_VULKAN>)
if(WEFT_VULKAN)
  target_sources(drivers_test PRIVATE vulkan_test.cpp)
endif()
