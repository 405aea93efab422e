#include "eval/answers.h"

#include <algorithm>
#include <functional>

#include "generate/lockstep.h"

namespace weft::eval {

std::vector<std::string> answer(const LanguageModel& model, const Tokenizer& tokenizer,
                                std::span<const data::Question> questions,
                                const AnswerOptions& options, const data::Listener& listener) {
  std::vector<inference::GreedyRequest> requests;
  for (const data::Question& question : questions) {
    const std::int64_t ample = (2 * std::ssize(question.expected)) + 16;
    requests.push_back({question.ids, options.max_tokens > 0 ? options.max_tokens : ample});
  }
  std::vector<std::int32_t> end_ids = tokenizer.end_ids();
  end_ids.insert(end_ids.end(), model.config().eos_ids.begin(), model.config().eos_ids.end());
  const auto replies = inference::greedy_replies(
      model, requests,
      {.classes = std::min<std::int64_t>(tokenizer.size(), model.config().vocabulary),
       .end_ids = end_ids,
       .batch = options.batch,
       .precision = options.precision,
       .progress = [&](std::size_t done) {
         listener.progress("Generating replies", done, questions.size());
       }});

  std::vector<std::string> texts(questions.size());
  for (std::size_t i = 0; i < texts.size(); ++i)
    texts[i] = questions[i].readable(replies[i], tokenizer);
  return texts;
}

std::vector<std::string> expected_replies(std::span<const data::Question> questions,
                                          const Tokenizer& tokenizer) {
  std::vector<std::string> texts;
  for (const data::Question& question : questions)
    texts.push_back(question.readable(question.expected, tokenizer));
  return texts;
}

double exact_match(const std::vector<std::string>& replies,
                   const std::vector<std::string>& expected) {
  double matches = 0;
  for (std::size_t i = 0; i < replies.size(); ++i) matches += replies[i] == expected[i] ? 1 : 0;
  return matches / static_cast<double>(replies.size());
}

bool is_always_the_same(const std::vector<std::string>& replies,
                        const std::vector<std::string>& expected) {
  const auto varies = [](const std::vector<std::string>& texts) {
    return std::ranges::adjacent_find(texts, std::not_equal_to()) != texts.end();
  };
  return replies.size() > 2 && !varies(replies) && varies(expected);
}

}  // namespace weft::eval
