target_sources(weft PRIVATE
  diagnose.cpp
  gguf.cpp
  gguf_metadata.cpp
  hub.cpp
  hub_backoff.cpp
  hub_cache.cpp
  hub_client.cpp
  hub_download.cpp
  hub_files.cpp
  hub_inventory.cpp
  hub_name.cpp
  io.cpp
  json.cpp
  json_file.cpp
  json_text.cpp
  model_folder.cpp
  npy.cpp
  safetensors.cpp
  stored_tensor.cpp
  token_file.cpp
  url.cpp
)

find_package(nlohmann_json 3.11 CONFIG REQUIRED)
target_link_libraries(weft PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(WEFT_HUB)
  # A library of its own keeps httplib's definitions from the other files. It waits on the network,
  # so optimising it would only make it slow to compile.
  add_library(weft_http OBJECT http.cpp sha1.cpp)
  weft_target(weft_http)
  weft_exportable(weft_http)
  weft_optimise(weft_http 0)
  target_include_directories(weft_http PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(weft_http SYSTEM PRIVATE ${WEFT_HTTPLIB_INCLUDE_DIR})
  target_compile_definitions(weft_http PRIVATE CPPHTTPLIB_OPENSSL_SUPPORT)
  target_link_libraries(weft_http PRIVATE OpenSSL::SSL)
  target_sources(weft PRIVATE $<TARGET_OBJECTS:weft_http>)
  weft_link(OpenSSL::SSL)
  # httplib takes the certificates of these two systems from the system itself.
  if(WIN32)
    target_link_libraries(weft PRIVATE ws2_32 crypt32)
  elseif(APPLE)
    target_link_libraries(weft PRIVATE "-framework CoreFoundation" "-framework Security")
  endif()
else()
  target_sources(weft PRIVATE http_absent.cpp)
endif()

if(WEFT_GZIP)
  target_sources(weft PRIVATE gzip.cpp)
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_ZLIB_INCLUDE_DIR})
  weft_link(weft::z)
else()
  target_sources(weft PRIVATE gzip_absent.cpp)
endif()
