cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES CXX)

include(cmake/options.cmake)
include(cmake/compile_time.cmake)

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

if(EMSCRIPTEN)
  include(cmake/emscripten.cmake)
endif()

add_library(weft STATIC)
add_library(weft::weft ALIAS weft)
weft_target(weft)
# A project that sets no build type would otherwise get kernels that are not optimised.
target_compile_options(weft PRIVATE $<$<CONFIG:>:-O2>)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
add_subdirectory(src)
# A release build goes without, so that a missing #include shows before it reaches a user.
if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  weft_precompile_headers(weft)
endif()
weft_optimise_folders(weft)

if(WEFT_BUILD_PROGRAM)
  add_subdirectory(apps/server)
  add_subdirectory(apps/cli)
  if(WEFT_MPI)
    add_subdirectory(apps/mpi)
  endif()
endif()

if(EMSCRIPTEN)
  add_subdirectory(apps/web)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
