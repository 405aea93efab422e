target_sources(weft PRIVATE
  fail.cpp
  half.cpp
  thread_pool.cpp
  types.cpp
)

find_package(hwy CONFIG REQUIRED)
find_package(Threads REQUIRED)
target_link_libraries(weft PRIVATE hwy::hwy Threads::Threads)
