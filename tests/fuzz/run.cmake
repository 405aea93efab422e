# cmake -DPROGRAM=weft_fuzz -DPARSER=NAME -DFLAGS=... [-DFRESH=ON] -P run.cmake
# Fuzzes one parser. Unless FRESH, it goes on from the corpus that earlier runs have grown.
cmake_minimum_required(VERSION 3.25)
set(corpus corpus/${PARSER})
if(FRESH)
  set(corpus fresh/${PARSER})
  file(REMOVE_RECURSE ${corpus})
endif()
file(MAKE_DIRECTORY ${corpus})
set(dictionary ${CMAKE_CURRENT_LIST_DIR}/${PARSER}.dict)
if(EXISTS ${dictionary})
  list(APPEND FLAGS -dict=${dictionary})
endif()
execute_process(COMMAND ${PROGRAM} --parser=${PARSER} -artifact_prefix=${PARSER}- ${FLAGS} ${corpus}
  COMMAND_ERROR_IS_FATAL ANY)
