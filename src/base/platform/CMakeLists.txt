# Every call to the operating system. The headers are plain C++ and the sources are POSIX, for Linux,
# macOS and Emscripten. A port replaces the sources, and nothing outside this folder.

target_sources(weft PRIVATE encoding.cpp file.cpp mapping.cpp memory.cpp system.cpp)

# iconv is part of the C library on Linux and in Emscripten. macOS has it as a library of its own,
# and so does conda, whose header then hides the system's.
weft_import_library(iconv)
if(TARGET weft::iconv)
  target_link_libraries(weft PRIVATE weft::iconv)
endif()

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
