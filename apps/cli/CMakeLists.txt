find_package(CLI11 REQUIRED)

add_executable(weft_cli
  command_line.cpp
  devices.cpp
  flags.cpp
  format.cpp
  main.cpp
  model_flags.cpp
  profile.cpp
  session.cpp
  terminal.cpp
)
weft_target(weft_cli)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_cli PRIVATE weft CLI11::CLI11)

# The work happens in the library. Unoptimised, the program compiles several times as fast.
target_compile_options(weft_cli PRIVATE -O0)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
