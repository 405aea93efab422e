# Each example uses only the public API, and fails unless its result is right. It runs on the device
# that its argument names, or on the fastest.
add_custom_target(examples)

function(weft_example_program name source)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE weft::weft)
  # The work happens in the library.
  weft_optimise(example_${name} 0)
  target_compile_options(example_${name} PRIVATE ${weft_warnings})
  add_dependencies(examples example_${name})
endfunction()

function(weft_example name source)
  weft_example_program(${name} ${source})
  add_test(NAME example_${name} COMMAND example_${name} cpu)
endfunction()

foreach(name attention autoencoder classifier cnn custom_op dqn gradient ppo predictive_coding voting)
  weft_example(${name} ${name}.cpp)
endforeach()

# It needs weights from the hub, so tests/oracle/check_resnet.py runs it.
weft_example_program(resnet resnet.cpp)

if(WEFT_WEBGPU)
  weft_example(guest guest.cpp)
  target_link_libraries(example_guest PRIVATE weft::webgpu)
endif()

# The program that the C++ blocks of a page make up.
function(weft_example_from_page name page)
  set(script ${PROJECT_SOURCE_DIR}/cmake/extract_code.cmake)
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${page} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=${page} -DOUTPUT=${name}.cpp -P ${script})
  weft_example(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endfunction()

weft_example_from_page(readme ${PROJECT_SOURCE_DIR}/README.md)
weft_example_from_page(tutorial ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
