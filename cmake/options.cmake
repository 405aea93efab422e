# The optional parts. Each is ON, OFF, or AUTO, which builds it if what it needs is installed. After
# this file, each reads as ON or OFF.

include(${CMAKE_CURRENT_LIST_DIR}/import_library.cmake)

function(weft_option name default part)
  set(${name} ${default} CACHE STRING "Build ${part}: ON, OFF or AUTO")
  set_property(CACHE ${name} PROPERTY STRINGS AUTO ON OFF)
  set(${name}_PART "${part}" PARENT_SCOPE)
endfunction()

# weft_settle(OPTION [FOUND_VARIABLE DEPENDENCY]...)
function(weft_settle name)
  set(missing)
  while(ARGN)
    list(POP_FRONT ARGN found dependency)
    if(NOT ${found})
      list(APPEND missing "${dependency}")
    endif()
  endwhile()
  list(JOIN missing ", " missing)
  string(TOUPPER "${${name}}" choice)

  if(NOT missing)
    set(${name} ON PARENT_SCOPE)
  elseif(choice STREQUAL "AUTO")
    message(NOTICE "Weft: leaving out ${${name}_PART}, for lack of ${missing}. "
      "-D${name}=OFF silences this.")
    set(${name} OFF PARENT_SCOPE)
  else()
    message(FATAL_ERROR "Weft cannot build ${${name}_PART} without ${missing}; "
      "install that, add its folder to CMAKE_PREFIX_PATH, or set -D${name}=OFF.")
  endif()
endfunction()

set(if_top_level OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(if_top_level AUTO)
endif()
# Accelerate is part of macOS, and alone reaches the matrix units of Apple's processors.
set(if_apple OFF)
if(APPLE)
  set(if_apple AUTO)
endif()
weft_option(WEFT_WEBGPU AUTO "the webgpu driver")
weft_option(WEFT_VULKAN AUTO "the vulkan driver")
weft_option(WEFT_HUB AUTO "downloads from the Hugging Face hub")
weft_option(WEFT_GZIP AUTO "the reading of .gz files")
weft_option(WEFT_BLAS ${if_apple} "products by the system's BLAS")
weft_option(WEFT_BUILD_PROGRAM ${if_top_level} "the weft program")
weft_option(WEFT_MPI ${if_top_level} "the program's MPI bridge")
weft_option(WEFT_BUILD_TESTS ${if_top_level} "the tests and the examples")
include(CMakeDependentOption)
cmake_dependent_option(WEFT_SHARED "Build weft::shared too" ${PROJECT_IS_TOP_LEVEL} "NOT EMSCRIPTEN" OFF)
option(WEFT_INSTALL_LIBRARIES "Install copies of the libraries that are not the system's" ON)
option(WEFT_FUZZ "Link the fuzzers, which needs Clang and its sanitizers" OFF)

find_path(WEFT_HTTPLIB_INCLUDE_DIR httplib.h)

if(WEFT_WEBGPU)
  find_path(WEFT_WGPU_INCLUDE_DIR wgpu.h PATH_SUFFIXES webgpu)
  weft_import_library(wgpu_native wgpu_native.dll)
  weft_settle(WEFT_WEBGPU WEFT_WGPU_NATIVE_LIBRARY wgpu-native WEFT_WGPU_INCLUDE_DIR wgpu.h)
endif()

if(WEFT_VULKAN)
  # Only headers are needed of Vulkan itself: its loader is opened at run time.
  find_path(WEFT_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
  find_path(WEFT_VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma)
  find_package(glslang CONFIG QUIET)
  weft_settle(WEFT_VULKAN WEFT_VULKAN_INCLUDE_DIR "Vulkan's headers"
    WEFT_VMA_INCLUDE_DIR VulkanMemoryAllocator glslang_FOUND glslang)
endif()

if(WEFT_HUB)
  find_package(OpenSSL 3 QUIET)
  weft_settle(WEFT_HUB WEFT_HTTPLIB_INCLUDE_DIR cpp-httplib OpenSSL_FOUND OpenSSL)
endif()

if(WEFT_GZIP)
  find_path(WEFT_ZLIB_INCLUDE_DIR zlib.h)
  weft_import_library(z zlib)
  weft_settle(WEFT_GZIP WEFT_Z_LIBRARY zlib WEFT_ZLIB_INCLUDE_DIR zlib.h)
endif()

if(WEFT_BLAS)
  if(APPLE)
    set(BLA_VENDOR Apple)
    set(WEFT_CBLAS_INCLUDE_DIR ON)  # The framework brings its headers.
  else()
    find_path(WEFT_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas)
  endif()
  find_package(BLAS QUIET)
  weft_settle(WEFT_BLAS BLAS_FOUND "a BLAS" WEFT_CBLAS_INCLUDE_DIR cblas.h)
endif()

if(WEFT_BUILD_PROGRAM)
  find_package(CLI11 CONFIG QUIET)
  set(needs CLI11_FOUND CLI11 WEFT_HTTPLIB_INCLUDE_DIR cpp-httplib)
  if(NOT WIN32)  # There the console edits lines.
    find_path(WEFT_EDIT_INCLUDE_DIR histedit.h)
    weft_import_library(edit)
    list(APPEND needs WEFT_EDIT_INCLUDE_DIR histedit.h WEFT_EDIT_LIBRARY libedit)
  endif()
  weft_settle(WEFT_BUILD_PROGRAM ${needs})
endif()

if(NOT WEFT_BUILD_PROGRAM)
  set(WEFT_MPI OFF)
elseif(WEFT_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  weft_settle(WEFT_MPI MPI_FOUND MPI)
endif()

if(WEFT_BUILD_TESTS)
  find_package(GTest QUIET)
  weft_settle(WEFT_BUILD_TESTS GTest_FOUND GoogleTest)
endif()
