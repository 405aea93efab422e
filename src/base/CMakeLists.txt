target_sources(weft PRIVATE
  fail.cpp
  half.cpp
  sha256.cpp
  thread_pool.cpp
  types.cpp
  utf8.cpp
)

add_subdirectory(platform)

find_package(hwy CONFIG REQUIRED)
find_package(Threads REQUIRED)
target_link_libraries(weft PRIVATE hwy::hwy Threads::Threads)
