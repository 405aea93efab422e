add_executable(weft_cli
  bench.cpp
  bench_matmul.cpp
  cache.cpp
  chat.cpp
  command_line.cpp
  convert.cpp
  data_flags.cpp
  device_checks.cpp
  device_report.cpp
  devices.cpp
  embed.cpp
  eval.cpp
  flags.cpp
  format.cpp
  generate.cpp
  generation.cpp
  inspect.cpp
  interruption.cpp
  job.cpp
  main.cpp
  measure.cpp
  message_reader.cpp
  model_flags.cpp
  profile.cpp
  saved_chat.cpp
  score.cpp
  serve.cpp
  session.cpp
  stop_signal.cpp
  suggestions.cpp
  terminal.cpp
  tokenize.cpp
  train.cpp
  train_display.cpp
  web.cpp
  wording.cpp
)
weft_target(weft_cli)
weft_precompile_headers(weft_cli)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_cli PRIVATE weft weft_program_platform weft_server CLI11::CLI11)

# The MPI bridge is opened from the lib folder beside the program's.
set_property(TARGET weft_cli APPEND PROPERTY
  BUILD_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../lib)

# The work happens in the library. -O0 would go too far: the linker takes the program's copy of a
# template, and the library would then call that.
weft_optimise(weft_cli 1)
