# Python's DLL, which the DuckDB in DuckDB's own package for Python is linked to.
# Platform: win-64
name: weft-windows-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.12
