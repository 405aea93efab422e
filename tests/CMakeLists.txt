find_package(GTest REQUIRED)

add_subdirectory(support)
add_subdirectory(oracle)

# One test program per folder. Test code gains nothing from the optimiser, and compiles three times
# as fast without it.
function(weft_test name)
  add_executable(${name}_test ${ARGN})
  weft_target(${name}_test)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE weft weft_test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(base)
add_subdirectory(quant)
add_subdirectory(graph)
add_subdirectory(ops)
add_subdirectory(autograd)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(api)
add_subdirectory(formats)
add_subdirectory(text)
add_subdirectory(nn)
add_subdirectory(optim)
add_subdirectory(models)
add_subdirectory(generate)
add_subdirectory(train)
add_subdirectory(cli)

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

# Installs Weft, and builds and runs an example against that. Its value is the mean of the SiLU of
# 1, 0, 2.5 and -1.
set(installed ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${installed})
add_test(NAME example COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${PROJECT_SOURCE_DIR}/examples ${CMAKE_CURRENT_BINARY_DIR}/examples
  --build-generator ${CMAKE_GENERATOR}
  --build-options --fresh -Dweft_ROOT=${installed} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS_RELEASE} -DCMAKE_CXX_SCAN_FOR_MODULES=OFF
  --test-command gradient)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(example PROPERTIES FIXTURES_REQUIRED installed PASS_REGULAR_EXPRESSION "\n0\\.69311")
