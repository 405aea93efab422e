#!/usr/bin/env bash
# Compiles for Apple Silicon with Zig, which has Clang, libc++ and the headers of macOS's C library.
#
# The definitions make libc++ as strict as MSVC's library is: no header brings in another by the
# way, and the iterators of arrays and string views are no pointers.
exec "$WEFT_COMPILERS/bin/x86_64-conda-linux-gnu-zig" c++ -target aarch64-macos.13.3 -g0 -fno-sanitize=all \
  -D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES -D_LIBCPP_ABI_USE_WRAP_ITER_IN_STD_ARRAY \
  -D_LIBCPP_ABI_USE_WRAP_ITER_IN_STD_STRING_VIEW "$@"
