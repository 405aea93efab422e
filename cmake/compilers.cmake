# What each compiler and system needs to be told.

if(MSVC)
  set(weft_optimised /O2)
  set(weft_warnings /W3 /wd4244 /wd4251 /wd4267 /wd4275 /wd4305)
else()
  set(weft_optimised -O2)
  # Designated initialisers may leave fields at their defaults, which -Wextra would report.
  set(weft_warnings -Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
endif()

# What every target of the project compiles with.
function(weft_target name)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_compile_options(${name} PRIVATE ${weft_warnings})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  if(NOT WIN32)
    return()
  endif()

  target_compile_definitions(${name} PRIVATE
    NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS _WIN32_WINNT=0x0A00)
  if(MSVC)
    target_compile_options(${name} PRIVATE /utf-8 /permissive- /bigobj /Zc:__cplusplus)
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On Windows, GCC spills vectors as though the stack were aligned for them, which it is not.
    target_compile_options(${name} PRIVATE -Wa,-muse-unaligned-vector-move,-mbig-obj)
  endif()

  get_target_property(type ${name} TYPE)
  if(type STREQUAL EXECUTABLE)
    target_link_libraries(${name} PRIVATE weft::utf8)
    # The limits on nesting in files assume the 8 MiB of stack that Linux gives. Windows gives 1.
    target_link_options(${name} PRIVATE
      "LINKER:$<IF:$<BOOL:${MINGW}>,--stack=8388608,/STACK:8388608>")
  endif()
endfunction()

# weft_optimise(TARGET LEVEL): less optimisation, for code that only calls the library.
function(weft_optimise name level)
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O${level}>)
  endif()
endfunction()

# weft_include_for(SOURCE... FOLDERS FOLDER...): another library's headers, for these sources alone.
function(weft_include_for)
  cmake_parse_arguments(PARSE_ARGV 0 given "" "" FOLDERS)
  list(TRANSFORM given_FOLDERS PREPEND $<IF:$<BOOL:${MSVC}>,/external:I,-isystem>)
  set_property(SOURCE ${given_UNPARSED_ARGUMENTS} TARGET_DIRECTORY weft
    APPEND PROPERTY COMPILE_OPTIONS ${given_FOLDERS})
endfunction()

# The objects of the library serve the static one and the shared one alike.
function(weft_exportable name)
  if(EMSCRIPTEN)
    return()
  endif()
  target_compile_definitions(${name} PRIVATE $<$<PLATFORM_ID:Windows>:WEFT_EXPORTS>)
  target_compile_options(${name} PRIVATE
    $<$<AND:$<PLATFORM_ID:Linux>,$<CXX_COMPILER_ID:GNU>>:-fno-semantic-interposition>)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# weft_link(TARGET...): libraries that Weft's library uses. An installed Weft names their files, so
# that its users need none of their CMake packages.
function(weft_link)
  foreach(library IN LISTS ARGN)
    target_link_libraries(weft PRIVATE $<BUILD_INTERFACE:${library}>)
    weft_note_files(${library})
  endforeach()
endfunction()

# Notes the file of an imported library, and then those of the libraries that it needs in turn.
function(weft_note_files library)
  get_target_property(type ${library} TYPE)
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    set_property(TARGET weft APPEND PROPERTY WEFT_LINKED_FILES $<TARGET_LINKER_FILE:${library}>)
  endif()
  get_property(needs TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM needs REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1")
  foreach(need IN LISTS needs)
    if(TARGET ${need})
      weft_note_files(${need})
    endif()
  endforeach()
endfunction()
