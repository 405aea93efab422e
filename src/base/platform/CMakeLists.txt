# Every call to the operating system. The headers are plain C++. The sources in posix/ serve Linux,
# macOS and Emscripten, and those in windows/ are their counterparts. The few here serve all.
if(WIN32)
  set(system windows)
else()
  set(system posix)
endif()

target_sources(weft PRIVATE encoding.cpp mapping.cpp
  ${system}/memory.cpp ${system}/system.cpp ${system}/system_file.cpp)

# iconv is part of the C library on Linux and in Emscripten. macOS and Windows have it as a library
# of its own, and so does conda, whose header then hides the system's.
weft_import_library(iconv)
if(TARGET weft::iconv)
  find_path(WEFT_ICONV_INCLUDE_DIR iconv.h REQUIRED)
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_ICONV_INCLUDE_DIR})
  weft_link(weft::iconv)
endif()

if(NOT EMSCRIPTEN)
  target_sources(weft PRIVATE ${system}/library.cpp ${system}/network.cpp)
  target_link_libraries(weft PRIVATE ${CMAKE_DL_LIBS})
endif()

# A program that links weft::utf8 has UTF-8 for its arguments and paths on Windows too.
add_library(weft_utf8 INTERFACE)
add_library(weft::utf8 ALIAS weft_utf8)
set_target_properties(weft_utf8 PROPERTIES EXPORT_NAME utf8)
if(WIN32)
  set(manifest $<IF:$<BOOL:${MINGW}>,utf8.rc,utf8.manifest>)
  target_sources(weft_utf8 INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/windows/${manifest}>
    $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/share/weft/${manifest}>)
endif()

# What only a program may do: handle signals, use the terminal and listen on a port.
if(WEFT_BUILD_PROGRAM)
  add_library(weft_program_platform STATIC socket.cpp
    ${system}/console.cpp ${system}/line_editor.cpp ${system}/signals.cpp)
  weft_target(weft_program_platform)
  target_link_libraries(weft_program_platform PRIVATE weft)
  if(WIN32)
    target_link_libraries(weft_program_platform PUBLIC ws2_32)
  else()
    target_include_directories(weft_program_platform SYSTEM PRIVATE ${WEFT_EDIT_INCLUDE_DIR})
    target_link_libraries(weft_program_platform PRIVATE weft::edit)
  endif()
endif()
