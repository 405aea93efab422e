# The C++ samples of the docs. The tutorial and the README hold whole programs, which are examples.
# Watching the folder finds new pages.
file(GLOB pages ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs)
list(FILTER pages EXCLUDE REGEX "/tutorial\\.md$")
set(script ${PROJECT_SOURCE_DIR}/cmake/extract_code.cmake)
add_custom_command(OUTPUT samples.cpp DEPENDS ${pages} ${script} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -DOUTPUT=samples.cpp -P ${script})

weft_test(samples ${CMAKE_CURRENT_BINARY_DIR}/samples.cpp)
target_include_directories(samples_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(samples_test PRIVATE weft_oracle)
