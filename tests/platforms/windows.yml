# The libraries whose conda packages MinGW can link: those with an interface in C.
# Platform: win-64
name: weft-windows
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libiconv=1.18
  - libwinpthread=12
  - openssl=3.6
  - pcre2=10.47
  - zlib=1.3
