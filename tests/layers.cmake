# Fails if a folder of src/ includes one that src/CMakeLists.txt lists after it, or if a public
# header includes anything but public headers and the standard library.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

file(STRINGS ${root}/src/CMakeLists.txt later REGEX "^add_subdirectory")
list(TRANSFORM later REPLACE "add_subdirectory\\((.*)\\)" "\\1")

while(later)
  list(POP_FRONT later layer)
  list(JOIN later "|" forbidden)
  file(GLOB_RECURSE sources ${root}/src/${layer}/*.h ${root}/src/${layer}/*.cpp)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} includes REGEX "^#include \"(${forbidden}|\\.\\.)/")
    if(includes)
      message(SEND_ERROR "${source} reaches into a later layer: ${includes}")
    endif()
  endforeach()
endwhile()

file(GLOB headers ${root}/include/weft/*.h)
foreach(header IN LISTS headers)
  file(STRINGS ${header} includes REGEX "^#include")
  list(FILTER includes EXCLUDE REGEX "<(weft/[a-z_]+\\.h|[a-z_]+)>")
  if(includes)
    message(SEND_ERROR "${header} is public, but includes what users may not have: ${includes}")
  endif()
endforeach()
