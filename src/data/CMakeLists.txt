target_sources(weft PRIVATE
  batch.cpp
  columns.cpp
  corpus.cpp
  csv_rows.cpp
  data_files.cpp
  data_tokenizer.cpp
  documents.cpp
  example_dataset.cpp
  examples.cpp
  file_text.cpp
  groups.cpp
  hub_data.cpp
  json_rows.cpp
  packing.cpp
  pair_packing.cpp
  parquet_rows.cpp
  record_fields.cpp
  records.cpp
  reply_text.cpp
  rows.cpp
  splits.cpp
  stream_dataset.cpp
  token_cache.cpp
  token_stream.cpp
  windows.cpp
)

# DuckDB is opened at run time, which a browser cannot do.
if(EMSCRIPTEN)
  target_sources(weft PRIVATE duckdb_absent.cpp)
else()
  target_sources(weft PRIVATE duckdb.cpp)
endif()
