target_sources(weft PRIVATE
  engine.cpp
  evaluate.cpp
  memory.cpp
  program.cpp
  runner.cpp
  storage.cpp
  workspace.cpp
)
