#include "generate/run.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "generate/inference.h"

namespace weft::inference {
namespace {

/// Far beyond any use, and still finite when a whole context of them adds up.
constexpr float kLargestOffset = 1e6F;

void validate(const GenerateOptions& options, std::int64_t classes) {
  require(options.max_tokens >= 0, "The number of new tokens must be 0 or more, not ",
          options.max_tokens, '.');
  require(std::isfinite(options.temperature) && options.temperature >= 0,
          "The temperature must be 0 or more, not ", options.temperature, '.');
  require(options.top_k >= 0, "Top-k must be positive, or 0 to keep all tokens, not ",
          options.top_k, '.');
  require(options.top_p >= 0 && options.top_p <= 1, "Top-p must be from 0 to 1, not ",
          options.top_p, '.');
  require(options.min_p >= 0 && options.min_p <= 1, "Min-p must be from 0 to 1, not ",
          options.min_p, '.');
  require(std::isnormal(options.repeat_penalty) && options.repeat_penalty > 0,
          "The repeat penalty must be positive, not ", options.repeat_penalty, '.');
  const auto require_offset = [](std::string_view name, float value) {
    require(std::abs(value) <= kLargestOffset, name, " must be within a million of 0, not ", value,
            '.');
  };
  require_offset("The presence penalty", options.presence_penalty);
  require_offset("The frequency penalty", options.frequency_penalty);
  for (const auto& [id, bias] : options.logit_bias) {
    require(id >= 0 && id < classes, "The logit bias names the token ", id,
            ", but the model draws from 0 to ", classes - 1, '.');
    require_offset("A logit bias", bias);
  }
  require(options.alternatives >= 0 && options.alternatives <= GenerateOptions::kMostAlternatives,
          "A prediction lists from 0 to ", GenerateOptions::kMostAlternatives,
          " alternatives, not ", options.alternatives, '.');
}

/// A copy of the prompt, which may lie in an earlier result, or the BOS token if it is empty.
std::vector<std::int32_t> checked(std::span<const std::int32_t> prompt, const LanguageModel& model,
                                  std::int64_t context) {
  if (prompt.empty()) {
    require(model.config().bos_id >= 0,
            "The prompt is empty, and the model has no BOS token to begin with; give a prompt.");
    prompt = {&model.config().bos_id, 1};
  }
  require(std::ssize(prompt) <= context, "The prompt has ", prompt.size(),
          " tokens, but the context holds ", context, "; shorten the prompt.");
  require_known_ids(prompt, model);
  return {prompt.begin(), prompt.end()};
}

std::vector<std::int32_t> default_eos_ids(const LanguageModel& model,
                                          const std::optional<Tokenizer>& tokenizer) {
  std::vector<std::int32_t> ids = model.config().eos_ids;
  if (!tokenizer) return ids;
  for (const std::int32_t id : tokenizer->end_ids()) {
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  return ids;
}

Prediction shortened(const Prediction& prediction, std::int64_t alternatives) {
  const auto first = prediction.alternatives.begin();
  return {
      prediction.actual,
      {first, first + std::min<std::int64_t>(alternatives, std::ssize(prediction.alternatives))}};
}

}  // namespace

std::int64_t classes_of(const LanguageModel& model, const std::optional<Tokenizer>& tokenizer) {
  const std::int64_t vocabulary = model.config().vocabulary;
  return tokenizer ? std::min<std::int64_t>(tokenizer->size(), vocabulary) : vocabulary;
}

Run::Run(const LanguageModel& model, const std::optional<Tokenizer>& tokenizer,
         std::int64_t context, std::span<const std::int32_t> ids, const GenerateOptions& asked)
    : options(asked),
      prompt(checked(ids, model, context)),
      eos_ids(asked.eos_ids ? *asked.eos_ids : default_eos_ids(model, tokenizer)),
      budget(std::min<std::int64_t>(asked.max_tokens, context - std::ssize(prompt))),
      stops(asked.stop),
      tokenizer(tokenizer),
      may_reuse(asked.reuse_cache && !asked.prompt_logprobs) {
  const std::int64_t classes = classes_of(model, tokenizer);
  validate(options, classes);
  require(options.stop.empty() || tokenizer,
          "Stop strings need text; give the Generator a tokenizer.");
  require(!options.grammar || tokenizer, "A grammar needs text; give the Generator a tokenizer.");
  require(!options.prompt_logprobs || std::ranges::max(prompt) < classes,
          "The prompt has a token that the tokenizer lacks, so it cannot be scored.");
  if (tokenizer) text.emplace(*tokenizer);
  // An adapter changes the keys and values, so each has scopes of its own.
  if (options.adapter || options.cache_scope) {
    options.cache_scope = concat(options.adapter ? concat(*options.adapter) : "",
                                 options.cache_scope ? ':' + *options.cache_scope : "");
  }
  if (budget == 0 && !options.prompt_logprobs) result.finish_reason = FinishReason::Length;
}

std::vector<std::int32_t> Run::stored() const {
  std::vector<std::int32_t> tokens(prompt.begin(), prompt.begin() + fed);
  const auto drawn = std::clamp<std::int64_t>(draws - 1, 0, std::ssize(result.ids));
  tokens.insert(tokens.end(), result.ids.begin(), result.ids.begin() + drawn);
  return tokens;
}

std::span<const std::int32_t> Run::reusable() const {
  return std::span(prompt).first(may_reuse ? prompt.size() - 1 : 0);
}

void Run::restart_without_reuse() {
  may_reuse = false;
  fed = 0;
  draws = 0;
  result.reused_tokens = 0;
}

std::vector<std::int32_t> Run::tokens() const {
  std::vector<std::int32_t> all = prompt;
  all.insert(all.end(), result.ids.begin(), result.ids.end());
  return all;
}

void Run::fill_mask(std::span<std::uint32_t> mask, std::string_view ahead) {
  if (!matcher || !fault.empty()) return;
  try {
    const grammar::TokenMask& own = matcher->mask(ahead);
    const bool is_stuck = std::ranges::all_of(own, [](std::uint32_t word) { return word == 0; });
    require(!is_stuck || !ahead.empty(),
            "The tokenizer has no token for what the grammar demands next; use another model.");
    std::ranges::copy(own, mask.begin());
  } catch (const Error& error) {
    fault = error.what();
  }
}

void Run::take_prompt_predictions(std::span<const Prediction> predictions) {
  for (const Prediction& prediction : predictions) {
    result.prompt_predictions.push_back(shortened(prediction, options.alternatives));
  }
}

std::string Run::take(std::int32_t token, const Prediction* prediction) {
  if (std::ranges::count(eos_ids, token) > 0) {
    if (options.logprobs) result.end_prediction = shortened(*prediction, options.alternatives);
    return finish(FinishReason::Stop);
  }
  result.ids.push_back(token);
  if (options.logprobs) result.predictions.push_back(shortened(*prediction, options.alternatives));
  const std::string settled = text ? stops.push(text->push(token)) : "";
  result.text += settled;
  if (matcher) {
    try {
      matcher->advance(tokenizer->token(token));
      if (matcher->has_ended()) return settled + finish(FinishReason::Stop);
    } catch (const Error& error) {
      fault = error.what();
    }
  }
  const bool ends = stops.stopped() || std::ssize(result.ids) == budget;
  return ends ? settled + finish(FinishReason::Length) : settled;
}

std::string Run::finish(FinishReason reason) {
  std::string rest = text ? stops.push(text->finish()) : "";
  result.finish_reason = stops.stopped() ? FinishReason::Stop : reason;
  result.stop = stops.found();
  matcher.reset();
  rest += stops.finish();
  result.text += rest;
  return rest;
}

}  // namespace weft::inference
