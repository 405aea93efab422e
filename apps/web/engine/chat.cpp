#include "chat.h"

#include "base/fail.h"

namespace weft::web {
namespace {

std::string dumped(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value ? value->dump() : "";
}

ConversationOptions chat_options(const LoadedModel& model, const Json& parameters) {
  ConversationOptions options{.inference = model.inference_options()};
  if (const Json* system = parameters.find("system")) options.system = system->as<std::string>();
  if (const Json* think = parameters.find("think")) options.think = think->as<bool>();
  if (const Json* tools = parameters.find("tools")) {
    for (const Json& tool : tools->items()) {
      options.tools.push_back({tool.get<std::string>("name"),
                               tool.get<std::string>("description", ""),
                               dumped(tool, "parameters")});
    }
  }
  return options;
}

ToolChoice tool_choice_named(const std::string& name) {
  if (name == "auto") return ToolChoice::Auto;
  require(name == "none" || name == "required", "toolChoice takes auto, none or required, not \"",
          name, "\".");
  return name == "none" ? ToolChoice::None : ToolChoice::Required;
}

std::vector<Message> messages_of(const Json& parameters) {
  const Json* results = parameters.find("results");
  if (!results) return {{"user", parameters.get<std::string>("text")}};
  std::vector<Message> messages;
  for (const Json& result : results->items()) {
    messages.push_back({.role = "tool",
                        .content = result.get<std::string>("content"),
                        .tool_call_id = result.get<std::string>("toolCallId")});
  }
  return messages;
}

/// `json` with whatever `message` has beside its content.
Json with_extras(Json json, const Message& message) {
  if (!message.reasoning.empty()) json.add("reasoning", message.reasoning);
  if (!message.tool_call_id.empty()) json.add("toolCallId", message.tool_call_id);
  Json calls = Json::array();
  for (const auto& [id, name, arguments] : message.tool_calls) {
    calls.push(Json::object({{"id", id}, {"name", name}, {"arguments", arguments}}));
  }
  if (!message.tool_calls.empty()) json.add("toolCalls", std::move(calls));
  return json;
}

}  // namespace

Chat::Chat(const LoadedModel& model, const Json& parameters)
    : defaults_(model.defaults()),
      conversation_(model.model(), ChatTemplate(model.tokenizer()),
                    chat_options(model, parameters)) {}

void Chat::send(const Json& parameters) {
  const Json& given = parameters.at("options");
  conversation_.send_all(
      messages_of(parameters), over(defaults_, given),
      {.tool_choice = tool_choice_named(given.get<std::string>("toolChoice", "auto")),
       .json_schema = dumped(given, "jsonSchema")});
  given_ids_ = 0;
}

Json Chat::next(bool cancel) {
  if (cancel) conversation_.cancel();
  Message part = conversation_.next_part().value_or(Message());
  // The page asks no more after the last token, so that brings what the reader has held back.
  while (conversation_.reply().finish_reason) {
    const std::optional<Message> rest = conversation_.next_part();
    if (!rest) break;
    part.content += rest->content;
    part.reasoning += rest->reasoning;
    part.tool_calls = rest->tool_calls;
  }
  return with_extras(piece_of(part.content, conversation_.reply(), given_ids_), part);
}

Json Chat::messages() const {
  Json messages = Json::array();
  for (const Message& message : conversation_.messages()) {
    messages.push(
        with_extras(Json::object({{"role", message.role}, {"content", message.content}}), message));
  }
  return messages;
}

}  // namespace weft::web
