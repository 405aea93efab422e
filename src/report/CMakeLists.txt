target_sources(weft PRIVATE
  chart.cpp
  numbers.cpp
  report.cpp
)
