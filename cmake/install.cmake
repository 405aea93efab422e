# An installed Weft needs nothing of the environment that it was built in:
#
#   bin/             the program, and on Windows every library that it needs
#   include/, lib/   the headers, the static and the shared library, and the CMake package
#   lib/weft/        copies of the libraries that Weft uses and the system lacks
#   share/weft/      the licences, and the site if one was built
#
# The component `program` alone is a bundle, which `cpack` packs.
set(CMAKE_INSTALL_LIBDIR lib)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(WEFT_SITE ${PROJECT_SOURCE_DIR}/build/web/site CACHE PATH "The site that `weft web` serves")
set(package_folder lib/cmake/weft)

set(libraries weft_utf8)
set(binaries)
if(TARGET weft_shared)
  list(APPEND libraries weft_shared)
  list(APPEND binaries weft_shared)
endif()
if(NOT BUILD_SHARED_LIBS)
  list(APPEND libraries weft)
endif()
# The shared library also tells which libraries the static one needs at run time.
install(TARGETS ${libraries} EXPORT weft-targets COMPONENT library INCLUDES DESTINATION include)
install(DIRECTORY include/weft TYPE INCLUDE COMPONENT library)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_folder} COMPONENT library)
if(WIN32)
  install(FILES src/base/platform/windows/utf8.manifest src/base/platform/windows/utf8.rc
    DESTINATION share/weft COMPONENT library)
endif()

get_property(linked_files TARGET weft PROPERTY WEFT_LINKED_FILES)
list(TRANSFORM linked_files REPLACE TARGET_LINKER_FILE TARGET_LINKER_FILE_NAME OUTPUT_VARIABLE linked_names)
file(READ ${CMAKE_CURRENT_LIST_DIR}/weft-config.cmake.in config)
string(CONFIGURE "${config}" config @ONLY)
file(GENERATE OUTPUT package-$<CONFIG>/weft-config.cmake CONTENT "${config}")
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package-$<CONFIG>/weft-config.cmake
  ${PROJECT_BINARY_DIR}/weft-config-version.cmake ${CMAKE_CURRENT_LIST_DIR}/import_library.cmake
  DESTINATION ${package_folder} COMPONENT library)

if(WEFT_BUILD_PROGRAM)
  list(APPEND binaries weft_cli)
  # So that a folder in which only the program was built, as ./run leaves it, can be installed.
  if(TARGET weft_shared)
    add_dependencies(weft_cli weft_shared)
  endif()
  install(TARGETS weft_cli COMPONENT program)
  install(DIRECTORY ${WEFT_SITE}/ DESTINATION share/weft/site COMPONENT program OPTIONAL)
endif()
install(FILES LICENSE DESTINATION share/weft COMPONENT program)

# The C++ runtime has a folder of its own, so that a program from a newer compiler keeps its own.
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
set(run_path ${origin}/../lib ${origin}/../lib/weft ${origin}/../lib/weft/c++)
set_property(TARGET ${binaries} PROPERTY INSTALL_RPATH ${run_path})

if(WEFT_INSTALL_LIBRARIES)
  # These are opened at run time, so no binary names them. On Windows, the GPU's driver brings
  # Vulkan's loader.
  if(WIN32)
    find_file(WEFT_DUCKDB_LIBRARY duckdb.dll PATH_SUFFIXES bin)
  else()
    find_library(WEFT_DUCKDB_LIBRARY duckdb)
    find_library(WEFT_VULKAN_LOADER libvulkan.so.1)
  endif()
  set(WEFT_DLL_FOLDERS "" CACHE STRING "Where DLLs lie, besides PATH and the bin folder of each prefix")
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /bin OUTPUT_VARIABLE dll_folders)
  list(JOIN run_path : run_path)

  # weft_install_libraries(COMPONENT TARGET FOLDER [LINKED_FILE...]): what TARGET, in FOLDER, needs.
  function(weft_install_libraries component target folder)
    install(CODE "
      set(system ${CMAKE_SYSTEM_NAME})
      set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
      include([[${PROJECT_SOURCE_DIR}/cmake/carry_libraries.cmake]])
      weft_carry_libraries(BINARY [[$<TARGET_FILE:${target}>]] INSTALLED_IN ${folder}
        RUN_PATH [[${run_path}]] LINKED [[${ARGN}]]
        OPENED [[${WEFT_DUCKDB_LIBRARY};${WEFT_VULKAN_LOADER}]]
        DLL_FOLDERS [[${WEFT_DLL_FOLDERS};${dll_folders}]]
        HEADERS [[${WEFT_HTTPLIB_INCLUDE_DIR}]])" COMPONENT ${component})
  endfunction()
  if(WEFT_BUILD_PROGRAM)
    weft_install_libraries(program weft_cli bin)
  endif()
  if(TARGET weft_shared)
    weft_install_libraries(library weft_shared lib ${linked_files})
    if(TARGET weft::webgpu)
      install(FILES ${WEFT_WGPU_INCLUDE_DIR}/webgpu.h ${WEFT_WGPU_INCLUDE_DIR}/wgpu.h
        DESTINATION lib/weft/webgpu COMPONENT library)
    endif()
  endif()
endif()

set(CPACK_GENERATOR TXZ)
if(WIN32)
  set(CPACK_GENERATOR ZIP)
endif()
set(CPACK_PACKAGE_FILE_NAME weft)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} weft program /)
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
