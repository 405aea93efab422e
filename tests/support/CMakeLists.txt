add_library(weft_test_support STATIC
  devices.cpp
  expect_error.cpp
  files.cpp
  random.cpp
  spy_device.cpp
)
if(WEFT_HUB)
  target_sources(weft_test_support PRIVATE loopback_server.cpp mock_hub.cpp)
endif()
weft_target(weft_test_support)
weft_optimise(weft_test_support 0)
weft_precompile_headers(weft_test_support gtest/gtest.h gmock/gmock.h)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC weft GTest::gtest GTest::gmock)

target_link_libraries(weft_test_support PUBLIC hwy::hwy $<$<PLATFORM_ID:Windows>:ws2_32>)
set_property(SOURCE devices.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_TEST_WEBGPU=$<BOOL:${WEFT_WEBGPU}> WEFT_TEST_VULKAN=$<BOOL:${WEFT_VULKAN}>)
