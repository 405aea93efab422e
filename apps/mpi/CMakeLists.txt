add_library(weft_mpi MODULE bridge.cpp)
weft_target(weft_mpi)
target_link_libraries(weft_mpi PRIVATE MPI::MPI_CXX)
set_target_properties(weft_mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  SUFFIX .so
  INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(weft_cli weft_mpi)
install(TARGETS weft_mpi DESTINATION lib)
