#include "server/choices_reply.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/fail.h"
#include "chat/calls.h"
#include "chat/message_json.h"

namespace weft::server {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string_view error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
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

ChoicesReply::ChoicesReply(Order order, const ServedModel& model)
    : order_(std::move(order)),
      model_(model),
      id_(chat::random_id(is_chat() ? "chatcmpl-" : "cmpl-")),
      created_(std::time(nullptr)),
      choices_(order_.tasks.size()),
      scores_(order_.tasks.prompts.size()) {}

void ChoicesReply::stream(const Progress& progress, const Write& write) {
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

void ChoicesReply::end_stream(const Write& write) {
  if (order_.streams_usage) {
    write(event(envelope().add("choices", Json::array()).add("usage", usage_json()).dump()));
  }
  write(event("[DONE]"));
}

std::string ChoicesReply::error_event(const ApiError& error) {
  return event(error_json(error).dump());
}

void ChoicesReply::add(const Progress& progress) {
  count(progress);
  Generation& total = choices_[progress.task].total;
  total.text += progress.added.text;
  append(total.predictions, progress.added.predictions);
}

bool ChoicesReply::is_large() const {
  constexpr std::int64_t kMostLogprobs = 50'000;
  const Tasks& tasks = order_.tasks;
  const Usage counts = usage();
  const std::int64_t echoed =
      tasks.options.prompt_logprobs
          ? counts.prompt * static_cast<std::int64_t>(tasks.choices_per_prompt)
          : 0;
  return tasks.options.logprobs &&
         (echoed + counts.completion) * (tasks.options.alternatives + 1) > kMostLogprobs;
}

void ChoicesReply::write_whole(const Write& write) {
  write(opened(envelope(), "choices"));
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    write(i == 0 ? "[" : ",");
    write(choice_json(i, choices_[i].total));
  }
  write(concat(R"(],"usage":)", usage_json().dump(), '}'));
}

void ChoicesReply::count(const Progress& progress) {
  Generation& total = choices_[progress.task].total;
  append(total.ids, progress.added.ids);
  total.finish_reason = progress.added.finish_reason;
  total.reused_tokens = progress.added.reused_tokens;
  PromptScores& scores = scores_[order_.tasks.prompt_of(progress.task)];
  if (!scores.predictions && order_.tasks.is_first_choice(progress.task)) {
    scores.predictions = progress.added.prompt_predictions;
  }
}

ChoicesReply::Usage ChoicesReply::usage() const {
  Usage counts;
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    counts.completion += std::ssize(choices_[i].total.ids);
    if (!order_.tasks.is_first_choice(i)) continue;
    counts.prompt += std::ssize(order_.tasks.prompts[order_.tasks.prompt_of(i)]);
    counts.cached += choices_[i].total.reused_tokens;
  }
  return counts;
}

Json ChoicesReply::usage_json() const {
  const Usage counts = usage();
  return Json::object(
      {{"prompt_tokens", counts.prompt},
       {"completion_tokens", counts.completion},
       {"total_tokens", counts.prompt + counts.completion},
       {"prompt_tokens_details", Json::object({{"cached_tokens", counts.cached}})}});
}

Json ChoicesReply::envelope() const {
  const char* chat_kind = order_.streams ? "chat.completion.chunk" : "chat.completion";
  return Json::object({{"id", id_},
                       {"object", is_chat() ? chat_kind : "text_completion"},
                       {"created", created_},
                       {"model", order_.model}});
}

std::string ChoicesReply::choice_json(std::size_t index, const Generation& part) {
  Choice& choice = choices_[index];
  Json json = Json::object({{"index", index}});
  if (is_chat()) {
    json.add(order_.streams ? "delta" : "message", chat_message(choice, part));
  } else {
    const bool echoes = !choice.has_begun && !order_.echoes.empty();
    json.add("text", echoes ? order_.echoes[order_.tasks.prompt_of(index)] + part.text : part.text);
  }
  const bool calls = part.finish_reason == FinishReason::Stop && is_chat() &&
                     !choice.reader->message().tool_calls.empty();
  json.add("finish_reason", part.finish_reason
                                ? Json(calls ? "tool_calls" : to_string(*part.finish_reason))
                                : Json());

  std::string logprobs = "null";
  if (order_.tasks.options.logprobs) {
    logprobs = is_chat() ? chat_logprobs(part.predictions, model_.tokenizer)
                         : completion_logprobs(index, part);
  }
  choice.has_begun = true;
  return concat(opened(json, "logprobs"), logprobs, '}');
}

Json ChoicesReply::chat_message(Choice& choice, const Generation& part) const {
  if (!choice.reader) choice.reader = order_.reader;
  Message added = choice.reader->push(part.text);
  if (part.finish_reason) {
    const Message rest = choice.reader->finish();
    added.reasoning += rest.reasoning;
    added.content += rest.content;
    added.tool_calls = rest.tool_calls;
  }
  Json message = Json::object();
  if (!choice.has_begun) message.add("role", "assistant");
  if (!choice.has_begun || !added.content.empty()) {
    message.add("content", added.tool_calls.empty() ? Json(added.content) : or_null(added.content));
  }
  if (!choice.has_begun) message.add("refusal", nullptr);
  if (!added.reasoning.empty()) message.add("reasoning_content", added.reasoning);
  Json calls = Json::array();
  for (const ToolCall& call : added.tool_calls) {
    Json own = chat::to_json(call);
    calls.push(order_.streams ? own.add("index", calls.items().size()) : own);
  }
  if (!added.tool_calls.empty()) message.add("tool_calls", calls);
  return message;
}

std::string ChoicesReply::completion_logprobs(std::size_t index, const Generation& part) {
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
const TokenLists& ChoicesReply::echo_lists(std::size_t prompt) {
  if (!last_echo_ || last_echo_->first != prompt) {
    last_echo_.emplace(prompt, TokenLists::of_prompt(model_.tokenizer, order_.echoes[prompt],
                                                     order_.tasks.prompts[prompt],
                                                     scores_[prompt].predictions.value()));
  }
  return last_echo_->second;
}

}  // namespace weft::server
