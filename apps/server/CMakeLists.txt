# Only httplib's header is wanted. Its CMake package would bring OpenSSL along.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

add_library(weft_server STATIC
  connection.cpp
  fields.cpp
  guard.cpp
  http.cpp
  logprobs.cpp
  replies.cpp
  requests.cpp
  routes.cpp
  scheduler.cpp
)
weft_target(weft_server)
target_include_directories(weft_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_include_directories(weft_server SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(weft_server PUBLIC weft weft_program_platform)
# As in the program: the work happens in the library.
target_compile_options(weft_server PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
