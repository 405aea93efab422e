add_library(weft_mpi MODULE bridge.cpp)
weft_target(weft_mpi)
target_link_libraries(weft_mpi PRIVATE MPI::MPI_CXX)
# Windows looks for a library beside the program.
set(folder $<IF:$<PLATFORM_ID:Windows>,bin,lib>)
set_target_properties(weft_mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
  SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX}
  WINDOWS_EXPORT_ALL_SYMBOLS ON
  INSTALL_RPATH_USE_LINK_PATH ON)
if(WIN32)
  set_target_properties(weft_mpi PROPERTIES PREFIX "")
endif()
add_dependencies(weft_cli weft_mpi)
# It stays bound to the MPI that it was built with, whose launcher starts the program.
install(TARGETS weft_mpi DESTINATION ${folder} COMPONENT mpi)
