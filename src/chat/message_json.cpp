#include "chat/message_json.h"

namespace weft::chat {
namespace {

/// Some data sets leave out the object that OpenAI wraps a function in.
const Json* function_in(const Json& json) {
  const Json* function = json.find("function");
  return function ? function : &json;
}

/// JSON that may be given as its text already.
std::string text_of(const Json& json) {
  return json.is_string() ? json.as<std::string>() : json.dump();
}

}  // namespace

Json to_json(const ToolCall& call) {
  const Json function = Json::object({{"name", call.name}, {"arguments", call.arguments}});
  return Json::object({{"id", call.id}, {"type", "function"}, {"function", function}});
}

Json to_json(const Message& message) {
  Json json = Json::object({{"role", message.role}, {"content", message.content}});
  if (!message.reasoning.empty()) json.add("reasoning_content", message.reasoning);
  Json calls = Json::array();
  for (const ToolCall& call : message.tool_calls) calls.push(to_json(call));
  if (!message.tool_calls.empty()) json.add("tool_calls", std::move(calls));
  if (!message.tool_call_id.empty()) json.add("tool_call_id", message.tool_call_id);
  return json;
}

Message message_from(const Json& json) {
  Message message{.role = json.get<std::string>("role"),
                  .content = json.get<std::string>("content", ""),
                  .reasoning = json.get<std::string>("reasoning_content", ""),
                  .tool_call_id = json.get<std::string>("tool_call_id", "")};
  if (const Json* calls = json.find("tool_calls")) message.tool_calls = calls_from(*calls);
  return message;
}

std::vector<ToolCall> calls_from(const Json& list) {
  std::vector<ToolCall> calls;
  for (const Json& call : list.items()) {
    const Json& function = *function_in(call);
    const Json* arguments = function.find("arguments");
    ToolCall& own = calls.emplace_back(
        ToolCall{call.get<std::string>("id", ""), function.get<std::string>("name")});
    if (arguments) own.arguments = text_of(*arguments);
  }
  return calls;
}

std::vector<Tool> tools_from(const Json& list) {
  std::vector<Tool> tools;
  for (const Json& tool : list.items()) {
    const Json& function = *function_in(tool);
    const Json* parameters = function.find("parameters");
    tools.push_back({function.get<std::string>("name"),
                     function.get<std::string>("description", ""),
                     parameters ? text_of(*parameters) : ""});
  }
  return tools;
}

}  // namespace weft::chat
