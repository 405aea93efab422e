#include "server/replies.h"

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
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

std::int64_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

/// A token that is only part of a character is spelled out, as "bytes:\xe2\x80".
std::string token_text(std::string_view bytes) {
  if (utf8::is_valid(bytes)) return std::string(bytes);
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) {
    text += concat("\\x", kHexDigits[byte / 16], kHexDigits[byte % 16]);
  }
  return text;
}

Json chat_token(const Prediction::Token& token, const Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.token(token.id);
  return Json::object(
      {{"token", token_text(bytes)},
       {"logprob", token.logprob},
       {"bytes", Json::array(std::vector<std::uint8_t>(bytes.begin(), bytes.end()))}});
}

Json chat_logprobs(const std::vector<Prediction>& predictions, const Tokenizer& tokenizer) {
  Json content = Json::array();
  for (const Prediction& prediction : predictions) {
    Json alternatives = Json::array();
    for (const auto& token : prediction.alternatives)
      alternatives.push(chat_token(token, tokenizer));
    content.push(
        chat_token(prediction.actual, tokenizer).set("top_logprobs", std::move(alternatives)));
  }
  return Json::object({{"refusal", nullptr}}).set("content", std::move(content));
}

/// The four parallel lists that are a completion's logprobs.
class TokenLists {
 public:
  explicit TokenLists(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// The first token of a prompt has no `prediction`.
  void add(std::int32_t id, const Prediction* prediction, std::int64_t offset) {
    tokens_.push(text_of(id));
    offsets_.push(offset);
    logprobs_.push(prediction ? Json(prediction->actual.logprob) : Json());
    alternatives_.push(prediction ? alternatives_of(*prediction) : Json());
  }

  /// Offsets count back from the end of `text`, which lacks the BOS token and any added space.
  void add_prompt(const std::vector<std::int32_t>& ids, const std::vector<Prediction>& predictions,
                  std::string_view text) {
    std::int64_t offset = count_characters(text);
    for (const std::int32_t id : ids) offset -= count_characters(tokenizer_.token(id));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      add(ids[i], i > 0 ? &predictions.at(i - 1) : nullptr, std::max<std::int64_t>(offset, 0));
      offset += count_characters(tokenizer_.token(ids[i]));
    }
  }

  [[nodiscard]] Json json() && {
    Json lists = Json::object();
    lists.add("tokens", std::move(tokens_)).add("token_logprobs", std::move(logprobs_));
    lists.add("top_logprobs", std::move(alternatives_)).add("text_offset", std::move(offsets_));
    return lists;
  }

 private:
  [[nodiscard]] std::string text_of(std::int32_t id) const {
    return token_text(tokenizer_.token(id));
  }

  /// The actual token is always among them. Of two tokens with one text, the likelier stands.
  [[nodiscard]] Json alternatives_of(const Prediction& prediction) const {
    Json by_text = Json::object();
    const auto add = [&](const Prediction::Token& token) {
      const std::string text = text_of(token.id);
      if (by_text.find(text) == nullptr) by_text.add(text, token.logprob);
    };
    std::ranges::for_each(prediction.alternatives, add);
    add(prediction.actual);
    return by_text;
  }

  const Tokenizer& tokenizer_;
  Json tokens_ = Json::array();
  Json logprobs_ = Json::array();
  Json alternatives_ = Json::array();
  Json offsets_ = Json::array();
};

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
      choices_(order_.tasks.size()) {}

std::optional<Json> Reply::chunk(const Progress& progress) {
  count(progress);
  const Generation& added = progress.added;
  const bool shows = !added.text.empty() || !added.predictions.empty() || added.finish_reason;
  if (!shows && choices_[progress.task].has_begun) return std::nullopt;
  Json chunk = envelope(Json::array().push(choice_json(progress.task, added)));
  if (order_.streams_usage) chunk.add("usage", nullptr);
  return chunk;
}

std::optional<Json> Reply::usage_chunk() const {
  if (!order_.streams_usage) return std::nullopt;
  return envelope(Json::array()).add("usage", usage_json());
}

void Reply::add(const Progress& progress) {
  count(progress);
  Generation& total = choices_[progress.task].total;
  total.text += progress.added.text;
  append(total.predictions, progress.added.predictions);
  append(total.prompt_predictions, progress.added.prompt_predictions);
}

Json Reply::whole() {
  Json choices = Json::array();
  for (std::size_t i = 0; i < choices_.size(); ++i) choices.push(choice_json(i, choices_[i].total));
  Json reply = envelope(std::move(choices));
  reply.add("usage", usage_json());
  return reply;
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
}

Reply::Usage Reply::usage() const {
  Usage counts;
  for (std::size_t i = 0; i < choices_.size(); ++i) {
    counts.completion += choices_[i].total.ids.size();
    if (i % order_.choices_per_prompt != 0) continue;
    counts.prompt += order_.tasks[i].prompt.size();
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

Json Reply::envelope(Json choices) const {
  const char* chat_kind = order_.streams ? "chat.completion.chunk" : "chat.completion";
  Json reply = Json::object({{"id", id_},
                             {"object", order_.is_chat ? chat_kind : "text_completion"},
                             {"created", created_},
                             {"model", model_.name}});
  reply.add("choices", std::move(choices));
  return reply;
}

Json Reply::choice_json(std::size_t index, const Generation& part) {
  Json choice = order_.is_chat ? chat_choice(index, part) : completion_choice(index, part);
  choice.add("finish_reason", part.finish_reason ? Json(to_string(*part.finish_reason)) : Json());
  choices_[index].has_begun = true;
  return choice;
}

Json Reply::chat_choice(std::size_t index, const Generation& part) {
  Choice& choice = choices_[index];
  std::string_view text = part.text;
  if (!text.empty() && !std::exchange(choice.has_text, true) && text.starts_with(' ') &&
      inference::begins_with_added_space(model_.tokenizer, choice.total.ids)) {
    text.remove_prefix(1);
  }
  Json message = Json::object();
  if (!choice.has_begun) message.add("role", "assistant");
  if (!choice.has_begun || !text.empty()) message.add("content", text);
  if (!choice.has_begun) message.add("refusal", nullptr);

  Json json = Json::object({{"index", index}, {order_.streams ? "delta" : "message", message}});
  const bool has_logprobs = order_.tasks[index].options.logprobs;
  json.add("logprobs", has_logprobs ? chat_logprobs(part.predictions, model_.tokenizer) : Json());
  return json;
}

Json Reply::completion_choice(std::size_t index, const Generation& part) {
  Choice& choice = choices_[index];
  const Task& task = order_.tasks[index];
  TokenLists lists(model_.tokenizer);
  std::string echo;
  if (!choice.has_begun && !order_.echoes.empty()) {
    echo = order_.echoes[index / order_.choices_per_prompt];
    choice.characters = count_characters(echo);
    if (task.options.logprobs) lists.add_prompt(task.prompt, part.prompt_predictions, echo);
  }
  for (const Prediction& prediction : part.predictions) {
    lists.add(prediction.actual.id, &prediction, choice.characters);
    choice.characters += count_characters(model_.tokenizer.token(prediction.actual.id));
  }
  Json json = Json::object({{"index", index}, {"text", echo + part.text}});
  json.add("logprobs", task.options.logprobs ? std::move(lists).json() : Json());
  return json;
}

}  // namespace weft::server
