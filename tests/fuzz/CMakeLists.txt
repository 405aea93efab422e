# One program for all parsers, each in a file of its own name.
set(parsers
  chat_template
  checkpoint
  config
  dataset
  einsum
  gguf
  npy
  reply
  safetensors
  schema
  sentence_piece
  token_file
  tokenizer
)
if(TARGET weft_server)
  list(APPEND parsers request)
endif()

# Every build checks the sources; only one with libFuzzer can link them.
list(TRANSFORM parsers APPEND .cpp OUTPUT_VARIABLE sources)
add_library(weft_fuzz_parsers OBJECT fuzz.cpp ${sources})
weft_target(weft_fuzz_parsers)
weft_share_headers(weft_fuzz_parsers weft_test_support)
weft_optimise(weft_fuzz_parsers 0)
target_link_libraries(weft_fuzz_parsers PUBLIC weft_oracle $<TARGET_NAME_IF_EXISTS:weft_server>)
if(NOT WEFT_FUZZ)
  return()
endif()

# Coverage guides the fuzzer through the code that sees the input. In kernels it would only cost time.
get_target_property(watched weft SOURCES)
list(FILTER watched INCLUDE REGEX "/src/(base/(file|utf8|types)|ops/einsum|chat|formats|grammar|text|models|generate|data|train)")
set_property(SOURCE ${watched} TARGET_DIRECTORY weft
  APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
set_property(SOURCE ${watched} TARGET_DIRECTORY weft PROPERTY SKIP_PRECOMPILE_HEADERS ON)
if(TARGET weft_server)
  target_compile_options(weft_server PRIVATE -fsanitize=fuzzer-no-link)
endif()

add_executable(weft_fuzz)
target_link_libraries(weft_fuzz PRIVATE weft_fuzz_parsers)
target_link_options(weft_fuzz PRIVATE -fsanitize=fuzzer)

# A short, seeded run, and ten minutes that `ctest -C Slow` adds.
# The long one reaches templates at their limits, which take seconds under the sanitizers.
set(caps -rss_limit_mb=1024 -print_final_stats=1)
foreach(parser IN LISTS parsers)
  set(run ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:weft_fuzz> -DPARSER=${parser})
  set(script -P ${CMAKE_CURRENT_SOURCE_DIR}/run.cmake)
  add_test(NAME fuzz_${parser} COMMAND ${run} -DFRESH=ON "-DFLAGS=${caps};-timeout=5;-seed=1;-runs=2000" ${script})
  add_test(NAME long_fuzz_${parser} CONFIGURATIONS Slow
    COMMAND ${run} "-DFLAGS=${caps};-timeout=60;-max_total_time=600" ${script})
endforeach()
