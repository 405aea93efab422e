# Compilers that run on Linux and build for Windows, for ARM and, through Zig, for macOS.
name: weft-cross-compilers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_win-64=14.3
  - gxx_impl_linux-aarch64=14.3
  - sysroot_linux-aarch64=2.28
  - zig_impl_linux-64=0.15
