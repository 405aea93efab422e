weft_test(train
  fine_tuning_test.cpp
  format_test.cpp
  outcome_test.cpp
  preference_test.cpp
  ranks_test.cpp
  resume_test.cpp
  run_folder_test.cpp
  settings_test.cpp
  stepper_test.cpp
  trainer_test.cpp
  workspace.cpp
)
set_property(SOURCE format_test.cpp PROPERTY COMPILE_DEFINITIONS
  WEFT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(train_test PRIVATE weft_oracle)
