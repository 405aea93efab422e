target_sources(weft PRIVATE
  answers.cpp
  exam.cpp
  scorer.cpp
)
