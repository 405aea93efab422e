# Every call to the operating system. The headers are plain C++ and the sources are POSIX, for Linux,
# macOS and Emscripten. A port replaces the sources, and nothing outside this folder.

target_sources(weft PRIVATE file.cpp memory.cpp system.cpp)
if(NOT EMSCRIPTEN)
  target_sources(weft PRIVATE library.cpp network.cpp)
  target_link_libraries(weft PRIVATE ${CMAKE_DL_LIBS})
endif()

# What only a program may do: handle signals, use the terminal and listen on a port.
if(WEFT_BUILD_PROGRAM)
  find_path(EDIT_INCLUDE_DIR histedit.h REQUIRED)
  find_library(EDIT_LIBRARY edit REQUIRED)

  add_library(weft_program_platform STATIC console.cpp line_editor.cpp signals.cpp socket.cpp)
  weft_target(weft_program_platform)
  target_include_directories(weft_program_platform SYSTEM PRIVATE ${EDIT_INCLUDE_DIR})
  target_link_libraries(weft_program_platform PRIVATE weft ${EDIT_LIBRARY})
endif()
