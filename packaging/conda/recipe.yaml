# From a checkout: rattler-build build --recipe packaging/conda
context:
  version: 0.1.0

package:
  name: weft
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  script:
    content:
      - if: win
        then: set CXX=clang++
      - >-
        cmake -S . -B build/conda -G Ninja ${{ "%CMAKE_ARGS%" if win else "$CMAKE_ARGS" }}
        -DCMAKE_INSTALL_PREFIX=${{ "%LIBRARY_PREFIX%" if win else "$PREFIX" }}
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DWEFT_INSTALL_LIBRARIES=OFF
        -DWEFT_WEBGPU=ON -DWEFT_VULKAN=ON -DWEFT_HUB=ON -DWEFT_GZIP=ON
        -DWEFT_BUILD_PROGRAM=ON -DWEFT_BUILD_TESTS=OFF -DWEFT_MPI=OFF
      - cmake --build build/conda --target install

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
    - if: win
      then: [clangxx, lld, llvm-tools]
  host:
    - cli11
    - cpp-httplib 0.43.*
    - glslang
    - libhwy >=1.3
    - libiconv
    - libutf8proc
    - libvulkan-headers
    - nlohmann_json
    - openssl
    - pcre2
    - vulkan-memory-allocator
    - webgpu-headers ==0.0.0.2024.11.12.bac5208
    - wgpu-native 27.0.*
    - zlib
    - if: unix
      then: libedit
  run:
    - libduckdb >=1.3
    - libvulkan-loader
    - wgpu-native 27.0.*
  run_exports:
    - ${{ pin_subpackage('weft', upper_bound='x.x') }}

tests:
  - script:
      - weft train --layers 1 --data LICENSE --context 16 --steps 50 --device cpu --out model
      - weft generate model --prompt Permission --max-tokens 8 --device cpu
    files:
      source: [LICENSE]
  - package_contents:
      bin: [weft]
      include: [weft/weft.h]

about:
  summary: Trains, fine-tunes and runs language models on any GPU or the CPU, with no CUDA and no Python
  license: MIT
  license_file: LICENSE
