# What ./run and ./check work with. tools/environment.sh and run.ps1 read the list, so keep it one to
# a line. A group is installed when something first needs it.
name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Group: build
  - sel(linux): gxx=14.4
  - sel(linux): mold=2.40
  - sel(osx): clangxx=22.1
  - sel(win): clangxx=22.1
  - sel(win): lld=22.1
  - sel(win): llvm-tools=22.1
  - cmake=4.4
  - ninja=1.13
  - sel(linux): ccache=4.14
  - sel(osx): ccache=4.14
  - wgpu-native=27.0
  - webgpu-headers=0.0.0.2024.11.12.bac5208
  - libvulkan-loader=1.4.341
  - libvulkan-headers=1.4.341
  - vulkan-memory-allocator=3.3
  - glslang=16.6
  - libhwy=1.4
  - nlohmann_json=3.12
  - cli11=2.7
  - sel(linux): libedit=3.1
  - sel(osx): libedit=3.1
  - libiconv=1.18
  - pcre2=10.47
  - libutf8proc=2.11
  - cpp-httplib=0.43
  - openssl=3.6
  - zlib=1.3
  - libduckdb=1.5
  # Group: tests
  - gtest=1.18
  - mesa-lavapipe=26.2
  - sel(linux): vulkan-validation-layers=1.4.341
  - sel(linux): patchelf=0.19
  # Group: mpi
  - sel(linux): openmpi=5.0
  - sel(osx): openmpi=5.0
  # Group: clang
  - clang-22=22.1
  # Group: lint
  - clang-tools=22.1
  - shellcheck=0.11
