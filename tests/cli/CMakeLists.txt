if(WEFT_BUILD_PROGRAM)
  weft_test(cli
    adapter_test.cpp
    bench_test.cpp
    chat_test.cpp
    convert_test.cpp
    inference_test.cpp
    program.cpp
    round_trip_test.cpp
    tokenize_test.cpp
    train_run_test.cpp
    usage_test.cpp
  )
  add_dependencies(cli_test weft_cli)
endif()
