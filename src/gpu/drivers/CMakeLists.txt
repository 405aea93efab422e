target_sources(weft PRIVATE
  download_pool.cpp
  drivers.cpp
  native.cpp
  queued_driver.cpp
  submissions.cpp
  tally.cpp
  visibility.cpp
)
set_property(SOURCE drivers.cpp TARGET_DIRECTORY weft PROPERTY COMPILE_DEFINITIONS
  $<$<BOOL:${WEFT_WEBGPU}>:WEFT_WEBGPU> $<$<BOOL:${WEFT_VULKAN}>:WEFT_VULKAN>)

if(EMSCRIPTEN)
  add_subdirectory(browser)
endif()
if(WEFT_WEBGPU)
  add_subdirectory(webgpu)
endif()
if(WEFT_VULKAN)
  add_subdirectory(vulkan)
endif()
