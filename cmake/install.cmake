include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The package imports again whatever the library took from weft_import_library.
get_target_property(plain_libraries weft LINK_LIBRARIES)
list(FILTER plain_libraries INCLUDE REGEX "^weft::")
list(TRANSFORM plain_libraries REPLACE "^weft::" "")
list(JOIN plain_libraries " " plain_libraries)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
configure_file(${CMAKE_CURRENT_LIST_DIR}/weft-config.cmake.in weft-config.cmake @ONLY)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS weft EXPORT weft-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/weft TYPE INCLUDE)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  ${CMAKE_CURRENT_LIST_DIR}/import_library.cmake DESTINATION ${package_folder})
if(WEFT_BUILD_PROGRAM)
  set_target_properties(weft_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS weft_cli)
endif()
