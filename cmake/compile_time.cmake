# Two ways to a shorter build, which the presets use. Neither changes what the code does.
option(WEFT_PRECOMPILE_HEADERS "Parse the standard library and GoogleTest once" OFF)
set(WEFT_OPTIMISED_FOLDERS "" CACHE STRING "Folders of src to optimise in a build that is not optimised")
set(WEFT_OPTIMISED_LEVEL -O2 CACHE STRING "The flag for those folders")

# weft_precompile_headers(TARGET [HEADER...]): the standard headers that most sources use, and more.
function(weft_precompile_headers target)
  if(NOT WEFT_PRECOMPILE_HEADERS)
    return()
  endif()
  set(headers algorithm array atomic chrono cmath filesystem functional map memory mutex numeric
    optional set span sstream string thread unordered_map variant vector ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # ccache needs these to cache what uses a precompiled header.
  target_compile_options(${target} PUBLIC
    "$<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>>"
    "$<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>>")
  # Clang's holds absolute paths, so ccache must not hand it to another build folder.
  target_compile_definitions(${target} PUBLIC
    "$<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:Clang>:WEFT_BUILD_FOLDER=\"${CMAKE_BINARY_DIR}\">>")
endfunction()

# weft_share_headers(TARGET OWNER): both must be compiled with the same flags.
function(weft_share_headers target owner)
  if(WEFT_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  endif()
endfunction()

function(weft_optimise_folders target)
  get_target_property(sources ${target} SOURCES)
  foreach(folder IN LISTS WEFT_OPTIMISED_FOLDERS)
    set(chosen ${sources})
    list(FILTER chosen INCLUDE REGEX "/src/${folder}/")
    # A precompiled header serves one level of optimisation.
    set_property(SOURCE ${chosen} APPEND PROPERTY COMPILE_OPTIONS ${WEFT_OPTIMISED_LEVEL})
    set_property(SOURCE ${chosen} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()
