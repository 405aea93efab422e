# Each example is one file that uses only the public API, and fails unless it has learned. It runs on
# the device that its argument names, or on the fastest.
add_custom_target(examples)
foreach(name gradient)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE weft::weft)
  # The work happens in the library.
  target_compile_options(example_${name} PRIVATE -O0 -Wall -Wextra -Wpedantic)
  add_dependencies(examples example_${name})
  add_test(NAME example_${name} COMMAND example_${name} cpu)
endforeach()
