weft_test(data
  corpus_test.cpp
  examples_test.cpp
  records_test.cpp
  splits_test.cpp
  tables_test.cpp
  templates_test.cpp
  windows_test.cpp
  ../train/workspace.cpp
)
target_link_libraries(data_test PRIVATE weft_oracle)
set_property(SOURCE tables_test.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
if(WEFT_GZIP)
  target_sources(data_test PRIVATE file_text_test.cpp)
  target_include_directories(data_test SYSTEM PRIVATE ${WEFT_ZLIB_INCLUDE_DIR})
  target_link_libraries(data_test PRIVATE weft::z)
endif()
if(WEFT_HUB)
  target_sources(data_test PRIVATE hub_test.cpp)
endif()
