target_sources(weft PRIVATE
  compile.cpp
  device.cpp
  guest.cpp
  open_devices.cpp
  race.cpp
  trace.cpp
)
