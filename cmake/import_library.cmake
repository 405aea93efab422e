# weft_import_library(NAME [OTHER_NAME...] [REQUIRED]): makes the target weft::NAME for a library that may have no
# CMake package, if it is found.
function(weft_import_library name)
  string(MAKE_C_IDENTIFIER "WEFT_${name}_LIBRARY" file)
  string(TOUPPER ${file} file)
  find_library(${file} NAMES ${name} ${ARGN})
  if(NOT ${file} OR TARGET weft::${name})
    return()
  endif()
  if(${file} MATCHES "\\.so$")
    # Linked by its path, a library with no soname (as wgpu-native is) would be sought only there.
    add_library(weft::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(weft::${name} PROPERTIES IMPORTED_NO_SONAME ON)
  else()
    add_library(weft::${name} UNKNOWN IMPORTED GLOBAL)
  endif()
  set_target_properties(weft::${name} PROPERTIES IMPORTED_LOCATION "${${file}}")
endfunction()
