if(EMSCRIPTEN)
  # It links the very library of the public module.
  file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/ops/*_cases.cpp)
  weft_module(weft_probe probe.cpp ${cases} ../ops/table.cpp ../support/random.cpp)
  target_include_directories(weft_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  return()
endif()

# Never built. It shows clang-tidy and editors how to parse the sources that only WebAssembly has.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB sources ${root}/apps/web/engine/*.cpp ${root}/src/gpu/drivers/browser/*.cpp)
add_library(browser_sources OBJECT EXCLUDE_FROM_ALL
  ${sources} ${root}/src/text/unicode_browser.cpp probe.cpp)
weft_target(browser_sources)
target_include_directories(browser_sources PRIVATE ${root}/include ${root}/tests ${root}/apps/web/engine)

# It gives Chromium a software GPU with f16 and matrix tiles; see chromium.py.
if(WEFT_VULKAN AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(lavapipe_shim MODULE lavapipe_shim.cpp)
  target_compile_features(lavapipe_shim PRIVATE cxx_std_20)
  target_include_directories(lavapipe_shim SYSTEM PRIVATE ${WEFT_VULKAN_INCLUDE_DIR})
  target_link_libraries(lavapipe_shim PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(lavapipe_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
