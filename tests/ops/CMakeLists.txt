weft_test(ops
  attention_cases.cpp
  checked_test.cpp
  definitions_test.cpp
  edges_test.cpp
  elementwise_cases.cpp
  elementwise_test.cpp
  indexing_cases.cpp
  layer_cases.cpp
  limits_test.cpp
  lines_test.cpp
  loss_cases.cpp
  matmul_cases.cpp
  numerics_test.cpp
  packed_cases.cpp
  pytorch_test.cpp
  reduction_cases.cpp
  sample_test.cpp
  table.cpp
  table_test.cpp
  types_test.cpp
  view_cases.cpp
  ../autograd/op_table_test.cpp
)
target_link_libraries(ops_test PRIVATE weft_oracle)

# This is the longest test by far, so it runs as two halves, and they start first.
add_test(NAME ops_second_half COMMAND ops_test)
set_tests_properties(ops PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=0" COST 100)
set_tests_properties(ops_second_half
  PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1" COST 100)
