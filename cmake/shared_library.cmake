# weft::shared: the objects of the static library, with only the API of include/weft exported.
add_library(weft_shared SHARED $<TARGET_OBJECTS:weft> $<$<BOOL:${WEFT_HUB}>:$<TARGET_OBJECTS:weft_http>>)
add_library(weft::shared ALIAS weft_shared)
target_compile_features(weft_shared PUBLIC cxx_std_20)
target_include_directories(weft_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
get_target_property(libraries weft LINK_LIBRARIES)
target_link_libraries(weft_shared PRIVATE ${libraries})

# A program is compiled again for each minor release, so that is part of the library's name.
set_target_properties(weft_shared PROPERTIES
  LINKER_LANGUAGE CXX OUTPUT_NAME weft EXPORT_NAME shared
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(WIN32)
  # weft.lib is the static library, and weft.pdb the program's.
  set_target_properties(weft_shared PROPERTIES OUTPUT_NAME weft-shared PREFIX "")
elseif(NOT APPLE)
  # The standard library's templates would otherwise be exported too.
  file(CONFIGURE OUTPUT exports.map CONTENT
    "{ global: _ZN4weft*; _ZNK4weft*; _ZT[ISV]N4weft*; local: *; };\n")
  target_link_options(weft_shared PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map)
endif()
