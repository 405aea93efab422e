# Emscripten 4.0.9 needs a newer Binaryen than the one that its package pins, so this stands apart.
name: weft-binaryen
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binaryen=121
