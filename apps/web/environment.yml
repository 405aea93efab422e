# What tools/web builds and lints with. tools/environment.sh reads the list, so keep it one to a line.
name: weft-web
channels:
  - conda-forge
  - nodefaults
dependencies:
  - emscripten=4.0.9
  - nodejs=26
  - typescript=5.9
  - biome=2.4
