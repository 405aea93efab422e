target_sources(weft PRIVATE
  expression.cpp
  fold_prologues.cpp
  formula.cpp
  fuse.cpp
  in_place.cpp
  memory_plan.cpp
  schedule.cpp
  simplify.cpp
  task_list.cpp
  view.cpp
)
