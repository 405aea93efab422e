# Platform: linux-aarch64
name: weft-arm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libedit=3.1
  - libhwy=1.3
  - libiconv=1.18
  - libutf8proc=2.11
  - openssl=3.6
  - pcre2=10.47
  - zlib=1.3
