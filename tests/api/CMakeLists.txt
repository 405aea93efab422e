weft_test(api
  compile_test.cpp
  handles_test.cpp
  race_test.cpp
  traps_test.cpp
)
set_property(SOURCE handles_test.cpp PROPERTY COMPILE_DEFINITIONS PROJECT_VERSION="${PROJECT_VERSION}")

if(WEFT_WEBGPU)
  target_sources(api_test PRIVATE guest_test.cpp)
  target_link_libraries(api_test PRIVATE weft::webgpu)
endif()
