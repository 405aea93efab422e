# weft_import_library(NAME [REQUIRED]): makes the target weft::NAME for a library that may have no
# CMake package, if it is found. An installed Weft names the target and not the file, and finds the
# library again wherever it is used.
function(weft_import_library name)
  string(MAKE_C_IDENTIFIER "WEFT_${name}_LIBRARY" file)
  string(TOUPPER ${file} file)
  find_library(${file} ${name} ${ARGN})
  if(${file} AND NOT TARGET weft::${name})
    add_library(weft::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(weft::${name} PROPERTIES IMPORTED_LOCATION "${${file}}")
  endif()
endfunction()
