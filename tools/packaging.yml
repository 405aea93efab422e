# What checks the files for other systems: the scripts for Windows, the recipe and the workflow.
name: weft-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - actionlint=1.7
  - powershell=7.5
  - rattler-build=0.63
