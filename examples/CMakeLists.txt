# A project of its own, which uses an installed Weft.
cmake_minimum_required(VERSION 3.25)
project(weft_examples LANGUAGES CXX)

find_package(weft REQUIRED)

add_executable(gradient gradient.cpp)
target_link_libraries(gradient PRIVATE weft::weft)
