#include "train/comparison.h"

#include <algorithm>

#include "eval/answers.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

constexpr std::int64_t kLongestShortReply = 48;
/// Long replies are for reading, and take long to write.
constexpr std::size_t kLongRepliesAsked = 6;
constexpr std::int64_t kMostTokensOfLongReply = 160;

}  // namespace

Comparison compare(const Plan& plan, const Path& folder, const Device& device,
                   const data::Listener& listener) {
  const RunSettings& settings = plan.settings();
  const Tokenizer& tokenizer = plan.tokenizer.value();
  std::vector<data::Question> questions = plan.data.questions;
  const auto is_long = [](const data::Question& own) {
    return std::ssize(own.expected) > kLongestShortReply;
  };
  // DPO does not teach the chosen reply word for word, so no match is to be expected of it.
  const bool are_short =
      !settings.dpo_beta && 10 * std::ranges::count_if(questions, is_long) <= std::ssize(questions);
  if (are_short) {
    std::erase_if(questions, is_long);
  } else {
    questions.resize(std::min(questions.size(), kLongRepliesAsked));
  }
  const eval::AnswerOptions options{.max_tokens = are_short ? 0 : kMostTokensOfLongReply,
                                    .precision = settings.precision};
  const auto ask = [&](const LanguageModel& model) {
    return eval::answer(model, tokenizer, questions, options, listener);
  };
  const auto load = [&](const std::string& source) {
    return LanguageModel::load(source, device,
                               settings.lora ? base_options(settings, plan.base) : ModelOptions());
  };

  Comparison comparison{.expected = eval::expected_replies(questions, tokenizer)};
  for (const data::Question& question : questions) comparison.prompts.push_back(question.prompt);
  // Planning may have left the base loaded, which an adapter then shares.
  comparison.after = ask(plan.loaded_base ? plan.loaded_base->with_adapter(folder.string())
                                          : load(folder.string()));
  try {
    comparison.before = ask(plan.loaded_base ? *plan.loaded_base : load(settings.model.value()));
  } catch (const Error& error) {
    listener.notice("The report has no replies of the base: ", error.what());
  }
  if (are_short) {
    comparison.exact_match = eval::exact_match(comparison.after, comparison.expected);
    if (!comparison.before.empty())
      comparison.base_exact_match = eval::exact_match(comparison.before, comparison.expected);
  }
  if (eval::is_always_the_same(comparison.after, comparison.expected)) {
    comparison.warning =
        "The fine-tune gives one reply to every held-out prompt, so it has learnt the form of a "
        "reply and not the task. Train for longer, at a higher rate, or on more examples.";
  }
  return comparison;
}

}  // namespace weft::train
