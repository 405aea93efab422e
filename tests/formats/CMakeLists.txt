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
  target_sources(formats_test PRIVATE hub_test.cpp)
endif()
if(WEFT_HUB AND NOT WIN32)
  add_executable(doomed_download doomed_download.cpp)
  weft_target(doomed_download)
  target_link_libraries(doomed_download PRIVATE weft)
  add_dependencies(formats_test doomed_download)
  set_property(SOURCE hub_test.cpp PROPERTY COMPILE_DEFINITIONS
    WEFT_DOOMED_DOWNLOAD="$<TARGET_FILE:doomed_download>")
endif()
