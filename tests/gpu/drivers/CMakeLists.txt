if(NOT WEFT_WEBGPU AND NOT WEFT_VULKAN)
  return()
endif()

weft_test(drivers
  fixture.cpp
  failure_test.cpp
  open_test.cpp
  work_test.cpp
)
target_compile_definitions(drivers_test PRIVATE $<$<BOOL:${WEFT_WEBGPU}>:WEFT_WEBGPU>)
