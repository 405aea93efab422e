# Runs during `cmake --install`. It copies the libraries that a binary needs and the system does not
# have into the installation, with their licences. `system` names the system that it was built for.
cmake_policy(VERSION 3.25)
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)  # Otherwise each path with a "//" in it brings a warning.
endif()
include(${CMAKE_CURRENT_LIST_DIR}/carry_licences.cmake)

set(of_the_system "^/(usr/)?lib(64)?/" "^/System/" "/sysroot/(usr/)?lib(64)?/"
  "[/\\\\][Ss]ystem32[/\\\\]")
list(JOIN of_the_system "|" of_the_system)

# One file under the name by which it is asked for, though that be a link.
function(weft_carry_file file folder)
  cmake_path(GET file FILENAME name)
  file(REAL_PATH ${file} file)
  file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/${folder} RENAME ${name} TYPE PROGRAM)
endfunction()

# BINARY: as it was built. INSTALLED_IN, RUN_PATH: its folder now, and where it is to look.
# OPENED: libraries that it may open at run time. LINKED: files that a program needs in order to
# link the static library. HEADERS: the folder of the libraries that are only headers.
function(weft_carry_libraries)
  cmake_parse_arguments(given "" "BINARY;INSTALLED_IN;RUN_PATH;HEADERS" "OPENED;LINKED;DLL_FOLDERS" ${ARGN})
  list(FILTER given_OPENED EXCLUDE REGEX "NOTFOUND$|${of_the_system}")
  list(FILTER given_LINKED EXCLUDE REGEX "${of_the_system}")
  set(folder lib/weft)
  if(system STREQUAL Windows)
    set(folder bin)
    set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM windows+pe)
    if(CMAKE_HOST_WIN32)
      list(APPEND given_DLL_FOLDERS $ENV{PATH})
    else()
      # DLLs name this one in capitals, by which no other system finds its file.
      set(unreadable "^vcruntime")
    endif()
  endif()
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${given_BINARY} ${given_OPENED}
    RESOLVED_DEPENDENCIES_VAR needed UNRESOLVED_DEPENDENCIES_VAR missing
    CONFLICTING_DEPENDENCIES_PREFIX twice DIRECTORIES ${given_DLL_FOLDERS}
    PRE_EXCLUDE_REGEXES "^(api|ext)-ms-" "^ucrtbase" ${unreadable}
    POST_INCLUDE_REGEXES "(msvcp|vcruntime)140[^/]*$"  # Not every Windows has Microsoft's C++ runtime.
    POST_EXCLUDE_REGEXES "${of_the_system}")
  foreach(name IN LISTS twice_FILENAMES)
    list(GET twice_${name} 0 first)
    list(APPEND needed ${first})
  endforeach()
  # Away from Windows, its own DLLs are missing.
  if(missing AND system STREQUAL CMAKE_HOST_SYSTEM_NAME)
    message(FATAL_ERROR "${given_BINARY} needs ${missing}, which cannot be found.")
  endif()

  foreach(file IN LISTS needed given_OPENED)
    if(file MATCHES "/lib(stdc\\+\\+|gcc_s)\\.so")
      file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/${folder}/c++ FOLLOW_SYMLINK_CHAIN)
    else()
      weft_carry_file(${file} ${folder})
    endif()
  endforeach()
  foreach(file IN LISTS given_LINKED)
    file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/weft FOLLOW_SYMLINK_CHAIN)
  endforeach()

  if(system STREQUAL Linux)
    # conda's compiler adds its environment to the run path of all that it links.
    cmake_path(GET given_BINARY FILENAME name)
    file(RPATH_SET FILE $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${given_INSTALLED_IN}/${name} NEW_RPATH ${given_RUN_PATH})
  endif()

  set(headers httplib.h CLI/CLI.hpp nlohmann/json.hpp vma/vk_mem_alloc.h hwy/highway.h)
  list(TRANSFORM headers PREPEND ${given_HEADERS}/)
  weft_carry_licences(${CMAKE_INSTALL_PREFIX}/share/weft/licenses ${needed} ${given_OPENED} ${headers})
endfunction()
