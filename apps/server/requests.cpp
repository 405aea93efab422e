#include "server/requests.h"

#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <tuple>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/sha256.h"
#include "server/fields.h"

namespace weft::server {
namespace {

constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMostChoices = 128;
constexpr std::size_t kMostStops = 32;
constexpr std::size_t kLongestStop = 256;
/// Each choice holds a copy.
constexpr std::size_t kMostBiases = 16'384;
/// OpenAI's default for a completion. A chat's reply may fill the context.
constexpr std::int64_t kCompletionTokens = 16;

/// Fields that change nothing in the answer, or nothing without one that is refused.
constexpr std::array kIgnored{
    "model",      "metadata",           "store", "service_tier", "prompt_cache_retention",
    "prediction", "parallel_tool_calls"};
/// Fields that say on whose behalf a request is made. vLLM's clients send the last.
constexpr std::array kCacheScope{"user", "safety_identifier", "prompt_cache_key", "cache_salt"};

/// Accepts a field that Weft lacks, if it asks for nothing.
void allow_only(Fields& fields, std::string_view key, std::initializer_list<Json> harmless) {
  const std::optional<Field> field = fields.find(key);
  if (field && std::ranges::find(harmless, field->json) == harmless.end()) field->refuse();
}

bool is_set(Fields& fields, std::string_view key) {
  const std::optional<Field> field = fields.find(key);
  return field && field->boolean();
}

std::vector<std::string> stops_of(const Field& field) {
  const std::vector<Field> items = field.json.is_array() ? field.items() : std::vector{field};
  if (items.size() > kMostStops) field.reject(concat("at most ", kMostStops, " strings"));
  std::vector<std::string> stops;
  for (const Field& item : items) {
    std::string stop = item.text();
    if (stop.size() > kLongestStop) item.reject(concat("at most ", kLongestStop, " bytes long"));
    if (!stop.empty()) stops.push_back(std::move(stop));
  }
  return stops;
}

std::map<std::int32_t, float> biases_of(const Field& field, const Tokenizer& tokenizer) {
  std::map<std::int32_t, float> biases;
  const std::vector<Field> members = field.members();
  if (members.size() > kMostBiases) field.reject(concat("for at most ", kMostBiases, " tokens"));
  for (const Field& member : members) {
    const auto id = ascii::parse<std::int32_t>(member.json.key());
    if (!id || *id < 0 || *id >= tokenizer.size()) {
      field.reject(concat("keyed by token ids from 0 to ", tokenizer.size() - 1));
    }
    biases[*id] = member.number(-100, 100);
  }
  return biases;
}

std::uint64_t seed_of(const std::optional<Field>& field) {
  if (field) return field->integer(std::numeric_limits<std::int64_t>::min(), kUnbounded);
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

std::string cache_scope_of(Fields& fields, std::string_view credentials) {
  Json parts = Json::array({sha256(credentials)});
  for (const char* key : kCacheScope) {
    const std::optional<Field> field = fields.find(key);
    parts.push(field ? field->json : Json());
  }
  return sha256(parts.dump());
}

/// The fields that both requests have.
GenerateOptions read_options(Fields& fields, const ServedModel& model, std::int64_t max_tokens) {
  GenerateOptions options = model.defaults;
  const auto read = [&](std::string_view key, float& value, double least, double most) {
    if (const auto field = fields.find(key)) value = field->number(least, most);
  };
  read("temperature", options.temperature, 0, 100);
  read("top_p", options.top_p, 0, 1);
  read("min_p", options.min_p, 0, 1);
  read("presence_penalty", options.presence_penalty, -2, 2);
  read("frequency_penalty", options.frequency_penalty, -2, 2);
  read("repetition_penalty", options.repeat_penalty, 0.01, 100);
  read("repeat_penalty", options.repeat_penalty, 0.01, 100);
  if (const auto field = fields.find("top_k")) {
    options.top_k = std::max<std::int64_t>(field->integer(-1, kUnbounded), 0);
  }
  options.max_tokens = max_tokens;
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (const auto field = fields.find(key)) options.max_tokens = field->integer(0, kUnbounded);
  }
  if (const auto field = fields.find("stop")) options.stop = stops_of(*field);
  if (const auto field = fields.find("logit_bias")) {
    options.logit_bias = biases_of(*field, model.tokenizer);
  }
  if (is_set(fields, "ignore_eos")) options.eos_ids.emplace();
  options.seed = seed_of(fields.find("seed"));
  const auto caches = fields.find("cache_prompt");
  options.reuse_cache = !caches || caches->boolean();
  return options;
}

/// An order without its prompts.
Order read_form(Fields& fields, std::string_view credentials, const ServedModel& model,
                std::int64_t max_tokens) {
  for (const char* key : kIgnored) std::ignore = fields.find(key);
  Order order{.streams = is_set(fields, "stream")};
  order.tasks.options = read_options(fields, model, max_tokens);
  order.tasks.options.cache_scope = cache_scope_of(fields, credentials);
  if (const auto field = fields.find("stream_options")) {
    Fields options(*field);
    order.streams_usage = is_set(options, "include_usage");
  }
  if (const auto field = fields.find("n")) {
    order.tasks.choices_per_prompt = field->integer(1, kMostChoices);
  }
  allow_only(fields, "best_of", {1, order.tasks.choices_per_prompt});
  allow_only(fields, "response_format", {Json::object({{"type", "text"}})});
  return order;
}

/// What the template or the tokenizer refuses is the fault of `source`.
std::vector<std::int32_t> encoded(const Field& source, const auto& encode) {
  try {
    return encode();
  } catch (const Error& error) {
    throw ApiError(400, error.what(), source.name, "invalid_value");
  }
}

void add_prompt(Tasks& tasks, const Field& source, const std::vector<std::int32_t>& prompt,
                const ServedModel& model) {
  // A client that scores a prompt drops the last entry as the drawn token's, so there must be one.
  const bool must_draw = tasks.options.prompt_logprobs && tasks.options.max_tokens > 0;
  if (std::ssize(prompt) + int{must_draw} > model.context) {
    throw ApiError(400,
                   concat("The prompt has ", prompt.size(),
                          must_draw ? " tokens and needs room for one more" : " tokens",
                          ", but the context holds ", model.context, "; shorten the prompt."),
                   source.name, "context_length_exceeded");
  }
  if (tasks.size() + tasks.choices_per_prompt > kMostChoices) {
    throw ApiError(400,
                   concat("A request may ask for ", kMostChoices, " texts at most; ask for fewer."),
                   "n", "invalid_value");
  }
  tasks.prompts.push_back(prompt);
}

std::string content_of(const Field& content) {
  if (!content.json.is_array()) return content.text();
  std::string text;
  for (const Field& item : content.items()) {
    Fields part(item);
    const Field type = part.at("type");
    if (type.text() != "text") type.reject("\"text\", since Weft's models read nothing else");
    text += concat(text.empty() ? "" : "\n", part.at("text").text());
  }
  return text;
}

/// Clients send a reply back with all the members that it came with, so unknown ones pass.
Message message_of(const Field& field) {
  Fields message(field);
  const Field role = message.at("role");
  const std::string name = role.text() == "developer" ? "system" : role.text();
  if (name != "system" && name != "user" && name != "assistant") {
    role.reject("system, developer, user or assistant");
  }
  allow_only(message, "tool_calls", {Json::array()});
  allow_only(message, "function_call", {});
  allow_only(message, "audio", {});
  const bool is_silent = name == "assistant" && !message.find("content");
  return {name, is_silent ? "" : content_of(message.at("content"))};
}

/// A prompt is a text or token ids, and `field` is one prompt or an array of them.
std::vector<Field> prompts_in(const Field& field) {
  if (!field.json.is_array()) return {field};
  if (field.json.items().empty()) field.reject("a text, token ids or an array of either");
  return field.json.items()[0].kind() == Json::Kind::Number ? std::vector{field} : field.items();
}

std::vector<std::int32_t> ids_of(const Field& prompt, const Tokenizer& tokenizer) {
  std::vector<std::int32_t> ids;
  if (prompt.json.is_array()) {
    for (const Field& id : prompt.items()) {
      ids.push_back(static_cast<std::int32_t>(id.integer(0, tokenizer.size() - 1)));
    }
  } else {
    ids = encoded(prompt,
                  [&] { return tokenizer.encode_prompt(prompt.text(), SpecialTokens::Parse); });
  }
  if (!ids.empty()) return ids;
  const auto first =
      tokenizer.begin_of_text() ? tokenizer.begin_of_text() : tokenizer.end_of_text();
  if (!first) prompt.reject("some text, since the model has no token to begin with");
  return {*first};
}

}  // namespace

Order read_chat_request(const Json& body, std::string_view credentials, const ServedModel& model) {
  require(model.chat_template.has_value(), model.name,
          " has no chat template; use /v1/completions, or start the server with a --template.");
  Fields fields({body, ""});
  Order order = read_form(fields, credentials, model, kUnbounded);
  order.is_chat = true;
  GenerateOptions& options = order.tasks.options;
  options.logprobs = is_set(fields, "logprobs");
  if (const auto field = fields.find("top_logprobs")) {
    options.alternatives = field->integer(0, GenerateOptions::kMostAlternatives);
    if (options.alternatives > 0 && !options.logprobs) field->reject("given with `logprobs`");
  }
  for (const char* key : {"tools", "functions"}) allow_only(fields, key, {Json::array()});
  for (const char* key : {"tool_choice", "function_call"}) {
    allow_only(fields, key, {"none", "auto"});
  }
  allow_only(fields, "modalities", {Json::array({"text"})});

  RenderOptions rendering;
  if (const auto field = fields.find("chat_template_kwargs")) {
    if (!field->json.is_object()) field->reject("an object");
    rendering.variables = field->json.dump();
  }
  const Field source = fields.at("messages");
  fields.refuse_others();

  std::vector<Message> messages;
  for (const Field& item : source.items()) messages.push_back(message_of(item));
  if (messages.empty()) source.reject("an array of at least one message");
  const auto encode = [&] { return model.chat_template->encode(messages, rendering); };
  add_prompt(order.tasks, source, encoded(source, encode), model);
  return order;
}

Order read_completion_request(const Json& body, std::string_view credentials,
                              const ServedModel& model) {
  Fields fields({body, ""});
  Order order = read_form(fields, credentials, model, kCompletionTokens);
  GenerateOptions& options = order.tasks.options;
  const bool echoes = is_set(fields, "echo");
  if (const auto field = fields.find("logprobs"); field && field->json != Json(false)) {
    options.logprobs = true;
    options.prompt_logprobs = echoes;
    options.alternatives = field->integer(0, GenerateOptions::kMostAlternatives);
  }
  allow_only(fields, "suffix", {""});
  const Field source = fields.at("prompt");
  fields.refuse_others();

  for (const Field& prompt : prompts_in(source)) {
    const std::vector<std::int32_t> ids = ids_of(prompt, model.tokenizer);
    add_prompt(order.tasks, prompt, ids, model);
    if (!echoes) continue;
    order.echoes.push_back(prompt.json.is_string() ? prompt.text() : model.tokenizer.decode(ids));
  }
  return order;
}

}  // namespace weft::server
