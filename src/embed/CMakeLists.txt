target_sources(weft PRIVATE
  embedding_model.cpp
  packing.cpp
)
