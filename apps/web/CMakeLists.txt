# Parsing these is most of the time that a file takes to compile.
target_precompile_headers(weft PRIVATE
  <algorithm> <array> <atomic> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory>
  <mutex> <numeric> <optional> <set> <span> <string> <thread> <unordered_map> <variant> <vector>)

weft_module(weft_web
  engine/chat.cpp
  engine/embedder.cpp
  engine/loaded_model.cpp
  engine/requests.cpp
  engine/run.cpp
  engine/trace.cpp
)
set_target_properties(weft_web PROPERTIES OUTPUT_NAME weft-$<IF:$<BOOL:${WEFT_ASYNCIFY}>,asyncify,jspi>)

add_subdirectory(${PROJECT_SOURCE_DIR}/tests/browser tests EXCLUDE_FROM_ALL)
