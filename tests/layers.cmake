# Fails if a folder of src/ includes one that src/CMakeLists.txt lists after it, if a public header
# includes anything but public headers and the standard library, or if code outside
# src/base/platform knows of an operating system.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

file(STRINGS ${root}/src/CMakeLists.txt later REGEX "^ *add_subdirectory")
list(TRANSFORM later REPLACE " *add_subdirectory\\((.*)\\)" "\\1")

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

file(GLOB_RECURSE headers ${root}/include/weft/*.h)
foreach(header IN LISTS headers)
  file(STRINGS ${header} includes REGEX "^#include")
  list(FILTER includes EXCLUDE REGEX "<(weft/[a-z_/]+\\.h|[a-z_]+)>")
  if(includes)
    message(SEND_ERROR "${header} is public, but includes what users may not have: ${includes}")
  endif()
endforeach()

# The standard library's headers have no extension. Any other must be Weft's or a dependency's.
set(dependencies "weft|hwy|nlohmann|CLI|vulkan|glslang|openssl|Accelerate")
set(lone_headers "httplib|webgpu|wgpu|vk_mem_alloc|pcre2|utf8proc|mpi|cblas|zlib")
file(GLOB_RECURSE sources ${root}/src/*.h ${root}/src/*.cpp ${root}/apps/*.h ${root}/apps/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/base/(platform/|compiler.h)|/node_modules/")
foreach(source IN LISTS sources)
  file(STRINGS ${source} lines REGEX
    "^# *include <(.*\\..*|csignal)>|^#.*(__linux__|__unix__|__APPLE__|_WIN32)|\"/(dev|proc|sys|etc)/")
  list(FILTER lines EXCLUDE REGEX "<(${dependencies})/|<(${lone_headers})\\.h>")
  if(lines)
    message(SEND_ERROR "${source} knows of a system, as only src/base/platform may: ${lines}")
  endif()
endforeach()

# MSVC has none of these, so only base/compiler.h may use them.
file(GLOB_RECURSE sources ${root}/src/*.h ${root}/src/*.cpp ${root}/apps/*.h ${root}/apps/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/base/compiler.h$|/node_modules/")
foreach(source IN LISTS sources)
  file(STRINGS ${source} lines REGEX
    "__builtin|__attribute__|__int128|__restrict|[^a-z_]asm[ (]|[Pp]ragma.*GCC|\\[\\[gnu::")
  if(lines)
    message(SEND_ERROR "${source} is not standard C++: ${lines}")
  endif()
endforeach()

# Only a family's own file may ask which family a model is of.
file(GLOB_RECURSE sources ${root}/src/*.cpp ${root}/apps/cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/models/families/")
foreach(source IN LISTS sources)
  file(STRINGS ${source} lines REGEX "\\.architecture [!=]= \"")
  if(lines)
    message(SEND_ERROR "${source} knows of a family: ${lines}")
  endif()
endforeach()
