weft_test(ops
  ../autograd/op_table_test.cpp
  attention_cases.cpp
  checked_test.cpp
  convolution_cases.cpp
  convolution_test.cpp
  definitions_test.cpp
  edges_test.cpp
  einsum_test.cpp
  elementwise_cases.cpp
  elementwise_test.cpp
  expert_cases.cpp
  indexing_cases.cpp
  layer_cases.cpp
  limits_test.cpp
  lines_test.cpp
  loss_cases.cpp
  matmul_cases.cpp
  numerics_test.cpp
  packed_cases.cpp
  pytorch_test.cpp
  recurrent_cases.cpp
  reduction_cases.cpp
  sample_test.cpp
  table.cpp
  table_test.cpp
  tolerance.cpp
  types_test.cpp
  view_cases.cpp
)
target_link_libraries(ops_test PRIVATE weft_oracle)

# lavapipe takes minutes to compile attention on matrix tiles with heads of 64 or more. Those cases
# are a test of their own, which `ctest -C Slow` adds. Narrower heads always run.
set(slow "*attention_mixed_70_vulkan:*attention_mixed_128_vulkan:*attention_mixed_150_vulkan")
string(APPEND slow ":*attention_mixed_256_vulkan:*mixed_partly_rotated_256_vulkan:*mixed_sinks*_vulkan")
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  # So do this case's composites without the optimiser. Other tests run its kernel.
  string(APPEND slow ":*CompositesInF64/cached_attention_decode_split_cpu")
endif()
add_test(NAME ops_wide_heads CONFIGURATIONS Slow COMMAND ops_test --gtest_filter=${slow})

# The rest is still the longest test by far, so it runs as two halves, and they start first.
add_test(NAME ops_second_half COMMAND ops_test)
set(halved "GTEST_FILTER=-${slow};GTEST_TOTAL_SHARDS=2")
set_tests_properties(ops PROPERTIES ENVIRONMENT "${halved};GTEST_SHARD_INDEX=0" COST 100)
set_tests_properties(ops_second_half PROPERTIES ENVIRONMENT "${halved};GTEST_SHARD_INDEX=1" COST 100)
