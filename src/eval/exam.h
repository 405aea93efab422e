#pragma once

// Judging models on records, which are masked as training masks them.

#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/corpus.h"
#include "data/packing.h"
#include "eval/answers.h"

namespace weft::eval {

struct ExamOptions {
  std::vector<std::string> data{};
  data::Reading reading{};
  data::Roles roles{};
  std::int64_t context = 0;  ///< 0 takes the longest example's, as training does.
  int threads = 0;
  AnswerOptions answers{};
  data::Listener listener{};
};

/// How one model did.
struct Marks {
  double loss = 0;                      ///< The mean of -ln p over the targets.
  double token_accuracy = 0;            ///< The share of them that it found likeliest.
  std::vector<std::string> replies{};   ///< One for each question.
  std::optional<double> exact_match{};  ///< None without questions.
};

struct Results {
  Marks model;
  // These need a reference.
  std::optional<Marks> reference{};
  double kl = 0;              ///< The mean of KL(reference ‖ model) over the targets.
  double same_top_token = 0;  ///< The share of them at which both find the same token likeliest.
  double seconds_generating = 0;
};

/// The data in the tokens of one tokenizer. Of a preference it takes the chosen reply.
class Exam {
 public:
  /// It needs no weights, so bad data is refused before they are loaded.
  Exam(const Tokenizer& tokenizer, const ModelConfig& config, ExamOptions options);

  [[nodiscard]] std::int64_t examples() const { return examples_; }
  [[nodiscard]] std::int64_t targets() const { return targets_; }
  [[nodiscard]] const std::vector<Path>& files() const { return files_; }
  /// One for each reply of the records.
  [[nodiscard]] const std::vector<data::Question>& questions() const { return questions_; }
  [[nodiscard]] const std::vector<std::string>& expected() const { return expected_; }

  /// Both models must have the tokens that the data was read in.
  [[nodiscard]] Results run(const LanguageModel& model,
                            const std::optional<LanguageModel>& reference) const;

 private:
  [[nodiscard]] Results score(const LanguageModel& model,
                              const std::optional<LanguageModel>& reference) const;

  ExamOptions options_;
  Tokenizer tokenizer_;
  std::vector<Path> files_;
  std::optional<data::PackedRows> rows_;
  std::int64_t examples_ = 0;
  std::int64_t targets_ = 0;
  std::vector<data::Question> questions_;
  std::vector<std::string> expected_;
};

}  // namespace weft::eval
