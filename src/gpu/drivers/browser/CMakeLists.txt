target_sources(weft PRIVATE
  adapters.cpp
  device.cpp
)
