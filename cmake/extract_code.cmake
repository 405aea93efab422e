# cmake -DOUTPUT=file.cpp -DPROGRAM=page.md -P extract_code.cmake
#   joins the C++ blocks of a page, which are a whole program.
# cmake -DOUTPUT=file.cpp "-DPAGES=a.md;b.md" -P extract_code.cmake
#   makes the blocks of each page one test of tests/samples/samples.h. A block sees the names of
#   those before it, and may declare them again.
cmake_minimum_required(VERSION 3.25)

# Sets `blocks` to the page's blocks, each after `opening`, and then `closing` once for each.
function(read_blocks page opening closing)
  file(READ ${page} rest)
  set(code "")
  set(ending "")
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND code "${opening}${CMAKE_MATCH_1}")
    string(APPEND ending "${closing}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(blocks "${code}${ending}" PARENT_SCOPE)
endfunction()

if(PROGRAM)
  read_blocks(${PROGRAM} "" "")
  file(WRITE ${OUTPUT} "${blocks}")
  return()
endif()

set(tests "#include \"samples.h\"\n\nusing weft::test::Samples;\n")
foreach(page IN LISTS PAGES)
  read_blocks(${page} "{\n" "}")
  cmake_path(GET page STEM name)
  string(MAKE_C_IDENTIFIER ${name} name)
  if(blocks)
    string(APPEND tests "\nTEST_F(Samples, ${name}) ${blocks}\n")
  endif()
endforeach()
file(WRITE ${OUTPUT} "${tests}")
