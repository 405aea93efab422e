#include "server/requests.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "chat/infill.h"

namespace weft::server {
namespace {

/// OpenAI's default for a completion. A chat's reply may fill the context.
constexpr std::int64_t kCompletionTokens = 16;

/// Fields that change nothing in the answer.
constexpr std::array kIgnored{"metadata",     "store",
                              "service_tier", "prompt_cache_retention",
                              "prediction",   "parallel_tool_calls",
                              "verbosity"};

/// An order without its prompts.
Order read_choices(Fields& fields, std::string_view credentials, const ServedModel& model,
                   std::int64_t max_tokens) {
  for (const char* key : kIgnored) std::ignore = fields.find(key);
  Order order = read_form(fields, credentials, model, max_tokens);
  if (const auto field = fields.find("stream_options")) {
    order.streams_usage = Fields(*field).is_set("include_usage");
  }
  if (const auto field = fields.find("n")) {
    order.tasks.choices_per_prompt = field->integer(1, kMostChoices);
  }
  fields.allow_only("best_of", {1, order.tasks.choices_per_prompt});
  return order;
}

ToolCall call_of(const Field& field) {
  Fields call(field);
  Fields function(call.at("function"));
  const std::optional<Field> id = call.find("id");
  const Field arguments = function.at("arguments");
  return {id ? id->text() : "", function.at("name").text(),
          arguments.json.is_object() ? arguments.json.dump() : arguments.text()};
}

/// Clients send a reply back with all the members that it came with, so unknown ones pass.
Message message_of(const Field& field) {
  Fields fields(field);
  const Field role = fields.at("role");
  Message message{role.text() == "developer" ? "system" : role.text()};
  const std::string& name = message.role;
  if (name != "system" && name != "user" && name != "assistant" && name != "tool") {
    role.reject("system, developer, user, assistant or tool");
  }
  fields.allow_only("function_call", {});
  fields.allow_only("audio", {});
  if (name != "assistant" || fields.find("content"))
    message.content = text_in(fields.at("content"));
  if (name == "tool") message.tool_call_id = fields.at("tool_call_id").text();
  if (name != "assistant") return message;
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (const auto reasoning = fields.find(key)) message.reasoning = reasoning->text();
  }
  for (const Field& call : fields.items("tool_calls")) message.tool_calls.push_back(call_of(call));
  return message;
}

void read_tools(Fields& fields, ChatRequest& chat) {
  fields.allow_only("functions", {Json::array()});
  fields.allow_only("function_call", {"none", "auto"});
  for (const Field& item : fields.items("tools")) {
    Fields function(Fields(item).at("function"));
    chat.rendering.tools.push_back(tool_in(function, "parameters"));
  }
  chat.set_tool_use(fields, "function");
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
    ids = blaming(prompt,
                  [&] { return tokenizer.encode_prompt(prompt.text(), SpecialTokens::Parse); });
  }
  if (!ids.empty()) return ids;
  const auto first =
      tokenizer.begin_of_text() ? tokenizer.begin_of_text() : tokenizer.end_of_text();
  if (!first) prompt.reject("some text, since the model has no token to begin with");
  return {*first};
}

std::vector<std::int32_t> infill_ids(const Field& prompt, const Field& suffix,
                                     const ServedModel& model, GenerateOptions& options) {
  chat::InfillPrompt infill = blaming(
      suffix, [&] { return chat::infill_prompt(model.tokenizer, prompt.text(), suffix.text()); });
  if (!options.eos_ids) {
    options.eos_ids = model.tokenizer.end_ids();
    std::ranges::copy(infill.end_ids, std::back_inserter(*options.eos_ids));
  }
  return std::move(infill.ids);
}

}  // namespace

Order read_chat_request(const Json& body, std::string_view credentials, const ServedModel& model) {
  Fields fields({body, ""});
  Order order = read_choices(fields, credentials, model, kUnbounded);
  GenerateOptions& options = order.tasks.options;
  options.logprobs = fields.is_set("logprobs");
  if (const auto field = fields.find("top_logprobs")) {
    options.alternatives = field->integer(0, GenerateOptions::kMostAlternatives);
    if (options.alternatives > 0 && !options.logprobs) field->reject("given with `logprobs`");
  }
  fields.allow_only("modalities", {Json::array({"text"})});

  ChatRequest chat;
  read_tools(fields, chat);
  if (const auto format = fields.find("response_format")) chat.set_format(*format);
  if (const auto effort = fields.find("reasoning_effort")) chat.set_effort(*effort);
  if (const auto field = fields.find("chat_template_kwargs")) {
    if (!field->json.is_object()) field->reject("an object");
    chat.rendering.variables = field->json.dump();
  }
  const Field source = fields.at("messages");
  fields.refuse_others();

  for (const Field& item : source.items()) chat.messages.push_back(message_of(item));
  add_chat(order, source, chat, model);
  return order;
}

Order read_completion_request(const Json& body, std::string_view credentials,
                              const ServedModel& model) {
  Fields fields({body, ""});
  Order order = read_choices(fields, credentials, model, kCompletionTokens);
  GenerateOptions& options = order.tasks.options;
  const bool echoes = fields.is_set("echo");
  if (const auto field = fields.find("logprobs"); field && field->json != Json(false)) {
    options.logprobs = true;
    options.prompt_logprobs = echoes;
    options.alternatives = field->integer(0, GenerateOptions::kMostAlternatives);
  }
  if (const auto format = fields.find("response_format")) {
    ChatRequest holder;
    holder.set_format(*format);
    const std::string& schema = holder.reply.json_schema;
    if (!schema.empty())
      options.grammar = blaming(*format, [&] { return Grammar::from_schema(schema); });
  }
  const std::optional<Field> suffix = fields.find("suffix");
  const bool fills = suffix && !suffix->text().empty();
  if (fills && echoes) suffix->reject("left out with `echo`");
  const Field source = fields.at("prompt");
  fields.refuse_others();

  for (const Field& prompt : prompts_in(source)) {
    const std::vector<std::int32_t> ids =
        fills ? infill_ids(prompt, *suffix, model, options) : ids_of(prompt, model.tokenizer);
    add_prompt(order, prompt, ids, model);
    if (!echoes) continue;
    order.echoes.push_back(prompt.json.is_string() ? prompt.text() : model.tokenizer.decode(ids));
  }
  return order;
}

}  // namespace weft::server
