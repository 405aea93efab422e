# Lets a build for macOS that links nothing find Linux's libraries.
list(APPEND CMAKE_FIND_LIBRARY_SUFFIXES .so)
