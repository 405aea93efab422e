if(WEFT_BUILD_PROGRAM)
  weft_test(server
    api_test.cpp
    client.cpp
    guard_test.cpp
    isolation_test.cpp
  limits_test.cpp
    load_test.cpp
    scheduler_test.cpp
    test_server.cpp
  )
  target_link_libraries(server_test PRIVATE weft_server weft_oracle)
endif()
