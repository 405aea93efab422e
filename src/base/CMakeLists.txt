target_sources(weft PRIVATE
  fail.cpp
  file.cpp
  half.cpp
  sha256.cpp
  thread_pool.cpp
  types.cpp
  utf8.cpp
)

add_subdirectory(platform)

find_package(Threads REQUIRED)
weft_link(hwy::hwy)
target_link_libraries(weft PRIVATE Threads::Threads)
