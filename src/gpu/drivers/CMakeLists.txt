target_sources(weft PRIVATE
  download_pool.cpp
  drivers.cpp
  native.cpp
  queued_driver.cpp
  submissions.cpp
)

if(WEFT_WEBGPU)
  add_subdirectory(webgpu)
  set_property(SOURCE drivers.cpp TARGET_DIRECTORY weft APPEND PROPERTY COMPILE_DEFINITIONS WEFT_WEBGPU)
endif()
