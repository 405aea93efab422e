# llama.cpp, which `./check families` has run the GGUF files that Weft writes.
name: weft-llama-cpp
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
