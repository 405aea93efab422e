# These drive the program through POSIX. On Windows, tests/platforms/test_windows.py does.
if(WEFT_BUILD_PROGRAM AND NOT WIN32)
  weft_test(cli
    adapter_test.cpp
    bench_test.cpp
    chat_test.cpp
    convert_test.cpp
    devices_test.cpp
    eval_test.cpp
    fine_tuning_test.cpp
    inference_test.cpp
    kill_test.cpp
    program.cpp
    round_trip_test.cpp
    terminal_test.cpp
    tokenize_test.cpp
    train_run_test.cpp
    usage_test.cpp
  )
  add_dependencies(cli_test weft_cli)
  target_link_libraries(cli_test PRIVATE weft_oracle)
  if(WEFT_HUB)
    target_sources(cli_test PRIVATE hub_test.cpp)
  endif()
  if(WEFT_MPI)
    target_sources(cli_test PRIVATE mpi_test.cpp)
    set_property(SOURCE mpi_test.cpp PROPERTY COMPILE_DEFINITIONS WEFT_MPIRUN="${MPIEXEC_EXECUTABLE}")
  endif()
endif()
