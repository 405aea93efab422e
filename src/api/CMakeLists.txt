target_sources(weft PRIVATE
  compile.cpp
  device.cpp
  trace.cpp
)
