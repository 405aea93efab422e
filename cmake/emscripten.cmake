# What differs in the WebAssembly build, which tools/web drives.

option(WEFT_ASYNCIFY "Wait for the GPU through Asyncify, for browsers without JSPI" OFF)
set(WEFT_HEADERS "" CACHE PATH "A folder with the headers of Highway and nlohmann_json")

# Asyncify cannot unwind through WebAssembly's own exceptions.
if(WEFT_ASYNCIFY)
  add_compile_options(-fexceptions)
  add_link_options(-fexceptions -sASYNCIFY -sASYNCIFY_STACK_SIZE=1048576 -O2)
else()
  add_compile_options(-fwasm-exceptions)
  # -O2 would add minutes of wasm-opt.
  add_link_options(-fwasm-exceptions -sJSPI -sJSPI_EXPORTS=weft_answer -Wno-experimental -O1)
endif()
add_compile_options(-msimd128 -idirafter${WEFT_HEADERS} "SHELL:-Xclang -fno-pch-timestamp")
# A precompiled header holds absolute paths, so ccache must not hand it to another build folder.
add_compile_definitions(WEFT_BUILD_FOLDER="${CMAKE_BINARY_DIR}")
# Where size_t has 32 bits, its product with an int64_t stays signed.
add_compile_options(-Wno-error=sign-compare)

# With one instruction set, Highway too is only its headers.
add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
foreach(package hwy nlohmann_json)
  add_library(${package}::${package} INTERFACE IMPORTED)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake "")
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config-version.cmake
    "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endforeach()
set(CMAKE_HAVE_LIBC_PTHREAD TRUE)

# weft_module(TARGET SOURCE...): an ES module for a worker, whose sources define `web::answer`.
function(weft_module name)
  set(engine ${PROJECT_SOURCE_DIR}/apps/web/engine)
  add_executable(${name} ${engine}/host.cpp ${ARGN})
  weft_target(${name})
  target_include_directories(${name} PRIVATE ${engine})
  target_precompile_headers(${name} REUSE_FROM weft)
  target_link_libraries(${name} PRIVATE weft)
  target_link_options(${name} PRIVATE
    --no-entry -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0
    -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB
    -sEXPORTED_FUNCTIONS=_weft_answer -sEXPORTED_RUNTIME_METHODS=FS,HEAPU8,ccall
    -lworkerfs.js --js-library=${engine}/imports.js)
  set_property(TARGET ${name} PROPERTY LINK_DEPENDS ${engine}/imports.js)
endfunction()
