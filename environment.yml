# What ./run and ./check build with. tools/environment.sh reads the list, so keep it one to a line.
name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Building
  - sel(linux): gxx=14.4
  - sel(linux): mold=2.40
  - sel(linux): patchelf=0.19
  - sel(osx): clangxx=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  # GPUs
  - wgpu-native=27.0
  - webgpu-headers=0.0.0.2024.11.12.bac5208
  - libvulkan-loader=1.4.341
  - libvulkan-headers=1.4.341
  - vulkan-memory-allocator=3.3
  - glslang=16.6
  - mesa-lavapipe=26.2
  - sel(linux): vulkan-validation-layers=1.4.341
  # Other libraries
  - libhwy=1.4
  - nlohmann_json=3.12
  - cli11=2.7
  - libedit=3.1
  - pcre2=10.47
  - libutf8proc=2.11
  - cpp-httplib=0.43
  - openssl=3.6
  - openmpi=5.0
  - zlib=1.3
  - libduckdb=1.5
  # Checks
  - gtest=1.18
  - clang-tools=22.1
  - clang-22=22.1
  - shellcheck=0.11
