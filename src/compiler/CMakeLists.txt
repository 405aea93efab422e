target_sources(weft PRIVATE
  view.cpp
)
