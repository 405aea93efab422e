#include "server/order.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/sha256.h"

namespace weft::server {
namespace {

constexpr std::size_t kMostStops = 32;
constexpr std::size_t kLongestStop = 256;
/// Each choice holds a copy.
constexpr std::size_t kMostBiases = 16'384;

/// Fields that say on whose behalf a request is made. vLLM's clients send the last.
constexpr std::array kCacheScope{"user", "safety_identifier", "prompt_cache_key", "cache_salt"};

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

/// The fields that steer the draws.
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
  for (const char* key : {"max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    if (const auto field = fields.find(key)) options.max_tokens = field->integer(0, kUnbounded);
  }
  for (const char* key : {"stop", "stop_sequences"}) {
    if (const auto field = fields.find(key)) options.stop = stops_of(*field);
  }
  if (const auto field = fields.find("logit_bias")) {
    options.logit_bias = biases_of(*field, model.tokenizer);
  }
  if (fields.is_set("ignore_eos")) options.eos_ids.emplace();
  options.seed = seed_of(fields.find("seed"));
  const auto caches = fields.find("cache_prompt");
  options.reuse_cache = !caches || caches->boolean();
  return options;
}

}  // namespace

void ChatRequest::set_effort(const Field& effort) {
  const std::string name = effort.text();
  rendering.think = name != "none";
  // Templates know three.
  if (name == "minimal" || name == "low") {
    rendering.reasoning_effort = "low";
  } else if (name == "high" || name == "xhigh" || name == "max") {
    rendering.reasoning_effort = "high";
  } else if (name == "medium") {
    rendering.reasoning_effort = name;
  } else if (name != "none") {
    effort.reject("none, low, medium or high");
  }
}

void ChatRequest::set_tool_choice(const Field& choice) {
  const std::string name = choice.text();
  if (name == "none") {
    reply.tool_choice = ToolChoice::None;
  } else if (name == "required" || name == "any") {
    reply.tool_choice = ToolChoice::Required;
  } else if (name != "auto") {
    choice.reject("none, auto, required or one tool");
  }
}

void ChatRequest::set_tool_use(Fields& fields, std::string_view holder) {
  if (const auto parallel = fields.find("parallel_tool_calls")) {
    reply.parallel_calls = parallel->boolean();
  }
  const std::optional<Field> choice = fields.find("tool_choice");
  if (!choice) return;
  if (choice->json.is_string()) return set_tool_choice(*choice);
  reply.tool_choice = ToolChoice::Required;
  reply.tool = Fields(holder.empty() ? *choice : Fields(*choice).at(holder)).at("name").text();
}

void ChatRequest::set_format(const Field& format) {
  Fields fields(format);
  const Field type = fields.at("type");
  if (type.text() == "text") return;
  if (type.text() != "json_object" && type.text() != "json_schema") {
    type.reject("text, json_object or json_schema");
  }
  Fields holder(fields.find("json_schema").value_or(format));
  const bool has_schema = type.text() == "json_schema" || holder.find("schema");
  reply.json_schema = has_schema ? holder.at("schema").json.dump() : R"({"type":"object"})";
}

void ChatRequest::add_instructions(const std::string& text) {
  if (messages.size() == 1 && messages[0].role == "system") {
    messages[0].content += "\n\n" + text;
  } else if (!text.empty()) {
    messages.push_back({messages.empty() ? "system" : "user", text});
  }
}

Order read_form(Fields& fields, std::string_view credentials, const ServedModel& model,
                std::int64_t max_tokens) {
  Order order{.model = model.name, .streams = fields.is_set("stream")};
  GenerateOptions& options = order.tasks.options = read_options(fields, model, max_tokens);
  options.cache_scope = cache_scope_of(fields, credentials);
  const std::optional<Field> name = fields.find("model");
  for (std::size_t i = 0; name && i < model.adapters.size(); ++i) {
    if (name->json != Json(model.adapters[i])) continue;
    order.model = model.adapters[i];
    options.adapter = i;
  }
  return order;
}

void add_prompt(Order& order, const Field& source, const std::vector<std::int32_t>& prompt,
                const ServedModel& model) {
  Tasks& tasks = order.tasks;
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

ChatPrompt prompt_of(const Field& source, ChatRequest chat, const ServedModel& model) {
  require(model.chat_template.has_value(), model.name,
          " has no chat template; use /v1/completions, or start the server with a --template.");
  if (chat.messages.empty()) source.reject("an array of at least one message");
  if (!chat.rendering.think) chat.rendering.think = model.think;
  try {
    return model.chat_template->prompt(chat.messages, chat.rendering, chat.reply);
  } catch (const Error& error) {
    // With tools or a schema, the message itself says which is at fault.
    const bool is_plain = chat.rendering.tools.empty() && chat.reply.json_schema.empty();
    throw ApiError(400, error.what(), is_plain ? source.name : "", "invalid_value");
  }
}

void add_chat(Order& order, const Field& source, const ChatRequest& chat,
              const ServedModel& model) {
  ChatPrompt prompt = prompt_of(source, chat, model);
  add_prompt(order, source, prompt.ids, model);
  order.tasks.options.grammar = std::move(prompt.grammar);
  order.reader = std::move(prompt.reader);
}

std::string text_in(const Field& content) {
  if (!content.json.is_array()) return content.text();
  std::string text;
  for (const Field& item : content.items()) {
    Fields part(item);
    const Field type = part.at("type");
    if (!type.text().ends_with("text"))
      type.reject("\"text\", since Weft's models read nothing else");
    text += concat(text.empty() ? "" : "\n", part.at("text").text());
  }
  return text;
}

Tool tool_in(Fields& fields, std::string_view schema_key) {
  const std::optional<Field> description = fields.find("description");
  const std::optional<Field> schema = fields.find(schema_key);
  return {.name = fields.at("name").text(),
          .description = description ? description->text() : "",
          .parameters = schema ? schema->json.dump() : "",
          .strict = fields.is_set("strict")};
}

}  // namespace weft::server
