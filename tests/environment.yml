# Python, for the checks that lint it, drive a browser or ask transformers. Weft itself needs none.
name: weft-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - anthropic=1.4
  - jsonschema=4
  - langchain-openai=1.1
  - mypy=1.20
  - ruff=0.16
  - numpy=2.5
  - openai=2.29
  - peft=0.18
  - playwright=1.60
  - playwright-python=1.58
  - pytorch=2.13=cpu_generic*
  - safetensors=0.8
  - transformers=5.17
