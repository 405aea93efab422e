add_library(weft_server STATIC
  anthropic.cpp
  block_reply.cpp
  choices_reply.cpp
  connection.cpp
  embedder.cpp
  fields.cpp
  guard.cpp
  http.cpp
  logprobs.cpp
  order.cpp
  requests.cpp
  responses.cpp
  retrieval.cpp
  routes.cpp
  scheduler.cpp
)

foreach(file page/index.html page/chat.js page/chat.css ../web/site/theme.css ../web/site/icon.svg)
  cmake_path(GET file FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
configure_file(page.cpp.in page.cpp @ONLY)
target_sources(weft_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)

weft_target(weft_server)
target_include_directories(weft_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_include_directories(weft_server SYSTEM PRIVATE ${WEFT_HTTPLIB_INCLUDE_DIR})
target_link_libraries(weft_server PUBLIC weft weft_program_platform)
# As in the program: the work happens in the library.
weft_optimise(weft_server 1)
