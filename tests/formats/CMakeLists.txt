weft_test(formats
  gguf_test.cpp
  io_test.cpp
  json_test.cpp
  safetensors_test.cpp
  token_file_test.cpp
  url_test.cpp
)
target_link_libraries(formats_test PRIVATE weft_oracle)

if(WEFT_HUB)
  target_sources(formats_test PRIVATE hub_test.cpp loopback_server.cpp)
endif()
