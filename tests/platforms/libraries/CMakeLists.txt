# What a cross build needs and no package supplies for its compiler. SOURCES holds Debian's sources.
cmake_minimum_required(VERSION 3.25)
project(libraries LANGUAGES C CXX)

add_subdirectory(${SOURCES}/googletest googletest)
if(NOT WIN32)
  return()
endif()

set(BUILD_SHARED_LIBS ON)  # Its header expects a DLL.
add_subdirectory(${SOURCES}/utf8proc utf8proc)
set(BUILD_SHARED_LIBS OFF)

add_compile_options("SHELL:-include stdint.h")  # This glslang is older than the compiler.
foreach(part ENABLE_CTEST ENABLE_HLSL ENABLE_OPT ENABLE_PCH ENABLE_SPVREMAPPER)
  set(${part} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${SOURCES}/glslang glslang)

add_library(hwy STATIC highway_targets.cpp)
target_include_directories(hwy PRIVATE ${CMAKE_INSTALL_PREFIX}/include)
install(TARGETS hwy EXPORT hwy INCLUDES DESTINATION include)
install(EXPORT hwy NAMESPACE hwy:: FILE hwy-config.cmake DESTINATION lib/cmake/hwy)

# It goes into Wine's own folder, and never into a bundle.
add_library(bcryptprimitives SHARED wine_random.cpp)
set_target_properties(bcryptprimitives PROPERTIES PREFIX "")
target_link_options(bcryptprimitives PRIVATE -static)
install(TARGETS bcryptprimitives RUNTIME DESTINATION wine)
