#include "server/replies.h"

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "base/fail.h"
#include "generate/inference.h"

namespace weft::server {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string_view error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

std::string random_id() {
  std::random_device source;
  std::string id;
  for (int word = 0; word < 3; ++word) {
    const unsigned bits = source();
    for (unsigned shift = 0; shift < 32; shift += 4) id += kHexDigits[(bits >> shift) % 16];
  }
  return id;
}

/// The text of an object that has members, up to where the value of one more, `key`, goes.
std::string opened(const Json& object, std::string_view key) {
  std::string text = object.dump();
  text.pop_back();
  return concat(text, ",\"", key, "\":");
}

std::string event(std::string_view data) { return concat("data: ", data, "\n\n"); }

template <class T>
void append(std::vector<T>& to, const std::vector<T>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

}  // namespace

Json error_json(const ApiError& error) {
  return Json::object({{"error", Json::object({{"message", error.what()},
                                               {"type", error_type(error.status)},
                                               {"param", or_null(error.param)},
                                               {"code", or_null(error.code)}})}});
}

Json model_json(const ServedModel& model, std::int64_t created) {
  return Json::object({{"id", model.name},
                       {"object", "model"},
                       {"created", created},
                       {"owned_by", "weft"},
                       {"max_model_len", model.context}});
}

Reply::Reply(Order order, const ServedModel& model)
    : order_(std::move(order)),
      model_(model),
      id_((order_.is_chat ? "chatcmpl-" : "cmpl-") + random_id()),
      created_(std::time(nullptr)),
      choices_(order_.tasks.size()),
      scores_(order_.tasks.prompts.size()) {}

void Reply::stream(const Progress& progress, const Write& write) {
  const Tasks& tasks = order_.tasks;
  PromptScores& scores = scores_[tasks.prompt_of(progress.task)];
  if (!scores.predictions && tasks.options.prompt_logprobs &&
      !tasks.is_first_choice(progress.task)) {
    scores.early.push_back(progress);
    return;
  }
  count(progress);
  const Generation& added = progress.added;
  const bool shows = !added.text.empty() || !added.predictions.empty() || added.finish_reason;
  if (shows || !choices_[progress.task].has_begun) {
    write(event(concat(opened(envelope(), "choices"), '[', choice_json(progress.task, added),
                       order_.streams_usage ? R"(],"usage":null})" : "]}")));
  }
  for (const Progress& early : std::exchange(scores.early, {})) stream(early, write);
}

void Reply::end_stream(const Write& write) const {
  if (order_.streams_usage) {
    write(event(envelope().add("choices", Json::array()).add("usage", usage_json()).dump()));
  }
  write(event("[DONE]"));
}

void Reply::add(const Progress& progress) {
  count(progress);
  Generation& total = choices_[progress.task].total;
  total.text += progress.added.text;
  append(total.predictions, progress.added.predictions);
}

bool Reply::is_large() const {
  constexpr std::size_t kMostLogprobs = 50'000;
  const Tasks& tasks = order_.tasks;
  const Usage counts = usage();
  const std::size_t echoed =
      tasks.options.prompt_logprobs ? counts.prompt * tasks.choices_per_prompt : 0;
  return tasks.options.logprobs &&
         (echoed + counts.completion) * (tasks.options.alternatives + 1) > kMostLogprobs;
}

void Reply::write_whole(const Write& write) {
  write(opened(envelope(), "choices"));
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    write(i == 0 ? "[" : ",");
    write(choice_json(i, choices_[i].total));
  }
  write(concat(R"(],"usage":)", usage_json().dump(), '}'));
}

std::string Reply::summary() const {
  const Usage counts = usage();
  return concat(counts.prompt, " + ", counts.completion, " tokens (", counts.cached, " cached)");
}

void Reply::count(const Progress& progress) {
  Generation& total = choices_[progress.task].total;
  append(total.ids, progress.added.ids);
  total.finish_reason = progress.added.finish_reason;
  total.reused_tokens = progress.added.reused_tokens;
  PromptScores& scores = scores_[order_.tasks.prompt_of(progress.task)];
  if (!scores.predictions && order_.tasks.is_first_choice(progress.task)) {
    scores.predictions = progress.added.prompt_predictions;
  }
}

Reply::Usage Reply::usage() const {
  Usage counts;
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    counts.completion += choices_[i].total.ids.size();
    if (!order_.tasks.is_first_choice(i)) continue;
    counts.prompt += order_.tasks.prompts[order_.tasks.prompt_of(i)].size();
    counts.cached += choices_[i].total.reused_tokens;
  }
  return counts;
}

Json Reply::usage_json() const {
  const Usage counts = usage();
  return Json::object(
      {{"prompt_tokens", counts.prompt},
       {"completion_tokens", counts.completion},
       {"total_tokens", counts.prompt + counts.completion},
       {"prompt_tokens_details", Json::object({{"cached_tokens", counts.cached}})}});
}

Json Reply::envelope() const {
  const char* chat_kind = order_.streams ? "chat.completion.chunk" : "chat.completion";
  return Json::object({{"id", id_},
                       {"object", order_.is_chat ? chat_kind : "text_completion"},
                       {"created", created_},
                       {"model", model_.name}});
}

std::string Reply::choice_json(std::size_t index, const Generation& part) {
  Choice& choice = choices_[index];
  Json json = Json::object({{"index", index}});
  if (order_.is_chat) {
    json.add(order_.streams ? "delta" : "message", chat_message(choice, part.text));
  } else {
    const bool echoes = !choice.has_begun && !order_.echoes.empty();
    json.add("text", echoes ? order_.echoes[order_.tasks.prompt_of(index)] + part.text : part.text);
  }
  json.add("finish_reason", part.finish_reason ? Json(to_string(*part.finish_reason)) : Json());

  std::string logprobs = "null";
  if (order_.tasks.options.logprobs) {
    logprobs = order_.is_chat ? chat_logprobs(part.predictions, model_.tokenizer)
                              : completion_logprobs(index, part);
  }
  choice.has_begun = true;
  return concat(opened(json, "logprobs"), logprobs, '}');
}

Json Reply::chat_message(Choice& choice, std::string_view text) const {
  if (!text.empty() && !std::exchange(choice.has_text, true) && text.starts_with(' ') &&
      inference::begins_with_added_space(model_.tokenizer, choice.total.ids)) {
    text.remove_prefix(1);
  }
  Json message = Json::object();
  if (!choice.has_begun) message.add("role", "assistant");
  if (!choice.has_begun || !text.empty()) message.add("content", text);
  if (!choice.has_begun) message.add("refusal", nullptr);
  return message;
}

std::string Reply::completion_logprobs(std::size_t index, const Generation& part) {
  Choice& choice = choices_[index];
  TokenLists lists = !choice.has_begun && order_.tasks.options.prompt_logprobs
                         ? echo_lists(order_.tasks.prompt_of(index))
                         : TokenLists(model_.tokenizer, choice.characters);
  for (const Prediction& prediction : part.predictions) lists.add(prediction);
  choice.characters = lists.offset();
  return lists.json();
}

// The choices of a prompt begin one after the other, so keeping the last prompt's lists is enough
// to build those of each about once.
const TokenLists& Reply::echo_lists(std::size_t prompt) {
  if (!last_echo_ || last_echo_->first != prompt) {
    last_echo_.emplace(prompt, TokenLists::of_prompt(model_.tokenizer, order_.echoes[prompt],
                                                     order_.tasks.prompts[prompt],
                                                     scores_[prompt].predictions.value()));
  }
  return last_echo_->second;
}

}  // namespace weft::server
