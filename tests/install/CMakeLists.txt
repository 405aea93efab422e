# A user's project. It takes Weft from the git repository at WEFT_URL, or else from an installation.
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES CXX)
set(CMAKE_CXX_EXTENSIONS OFF)

if(WEFT_URL)
  add_compile_definitions(${DEFINITIONS})
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft 0.1 REQUIRED)
  add_executable(app_of_shared gradient.cpp)
  target_link_libraries(app_of_shared PRIVATE weft::shared weft::utf8)
endif()

add_executable(app gradient.cpp)
target_link_libraries(app PRIVATE weft::weft)
