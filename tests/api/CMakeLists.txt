weft_test(api
  compile_test.cpp
  handles_test.cpp
  race_test.cpp
)
set_property(SOURCE handles_test.cpp PROPERTY COMPILE_DEFINITIONS PROJECT_VERSION="${PROJECT_VERSION}")
