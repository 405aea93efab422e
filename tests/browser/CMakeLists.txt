# Built only into WebAssembly. The library is the module's own.
file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/ops/*_cases.cpp)
weft_module(weft_probe probe.cpp ${cases} ../ops/table.cpp ../support/random.cpp)
target_include_directories(weft_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
