cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES CXX)

option(WEFT_WEBGPU "Build the webgpu driver (wgpu-native)" ON)
option(WEFT_VULKAN "Build the vulkan driver (Vulkan headers, VulkanMemoryAllocator, glslang)" ON)
option(WEFT_HUB "Download models from the Hugging Face hub (cpp-httplib, OpenSSL)" ON)
option(WEFT_BUILD_PROGRAM "Build the weft program" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# What every target of the project compiles with. Designated initialisers may leave fields at their
# defaults, which -Wextra would report.
function(weft_target name)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endfunction()

add_library(weft STATIC)
add_library(weft::weft ALIAS weft)
weft_target(weft)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
add_subdirectory(src)

if(WEFT_BUILD_PROGRAM)
  add_subdirectory(apps/server)
  add_subdirectory(apps/cli)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
