weft_test(nn layers_test.cpp parameters_test.cpp pytorch_test.cpp)
set_property(SOURCE pytorch_test.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
