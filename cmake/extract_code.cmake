# cmake -DPAGE=page.md -DOUTPUT=page.cpp -P extract_code.cmake: joins the C++ blocks of a page.
cmake_minimum_required(VERSION 3.25)
file(READ ${PAGE} rest)
set(code "")
while(rest MATCHES "```cpp\n([^`]*)```(.*)")
  string(APPEND code "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
endwhile()
file(WRITE ${OUTPUT} "${code}")
