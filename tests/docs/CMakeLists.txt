if(WEFT_BUILD_PROGRAM AND NOT WIN32)
  add_test(NAME docs_commands
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_commands.sh $<TARGET_FILE:weft_cli>)
endif()
