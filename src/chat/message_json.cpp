#include "chat/message_json.h"

namespace weft::chat {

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
  const Json* calls = json.find("tool_calls");
  if (!calls) return message;
  for (const Json& call : calls->items()) {
    const Json& function = call.at("function");
    const Json& arguments = function.at("arguments");
    message.tool_calls.push_back(
        {call.get<std::string>("id", ""), function.get<std::string>("name"),
         arguments.is_string() ? arguments.as<std::string>() : arguments.dump()});
  }
  return message;
}

}  // namespace weft::chat
