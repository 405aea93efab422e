target_sources(weft PRIVATE
  compile.cpp
  device.cpp
  race.cpp
  trace.cpp
)
