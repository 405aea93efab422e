#include "server/anthropic.h"

#include "base/fail.h"
#include "chat/calls.h"
#include "server/block_reply.h"

namespace weft::server {
namespace {

void add_line(std::string& text, const std::string& more) {
  text += concat(text.empty() ? "" : "\n", more);
}

std::string system_text(const Field& system) {
  if (!system.json.is_array()) return system.text();
  std::string text;
  for (const Field& block : system.items()) {
    const std::string own = Fields(block).at("text").text();
    // Claude Code's first block changes with each request, so no prompt would find its cache.
    if (!own.starts_with("x-anthropic-billing-header:")) add_line(text, own);
  }
  return text;
}

Message tool_result(Fields& block) {
  const std::optional<Field> content = block.find("content");
  return {.role = "tool",
          .content =
              concat(block.is_set("is_error") ? "Error: " : "", content ? text_in(*content) : ""),
          .tool_call_id = block.at("tool_use_id").text()};
}

/// Results come as blocks of the user's message, and become messages of their own before it.
void add_message(const Field& field, ChatRequest& chat) {
  Fields fields(field);
  const Field role = fields.at("role");
  const Field content = fields.at("content");
  if (role.text() == "system") return chat.add_instructions(system_text(content));
  if (role.text() != "user" && role.text() != "assistant") role.reject("user or assistant");
  Message message{role.text(), content.json.is_array() ? "" : content.text()};
  bool has_results = false;
  for (const Field& item : content.json.is_array() ? content.items() : std::vector<Field>()) {
    Fields block(item);
    const Field type = block.at("type");
    if (type.text() == "text") {
      add_line(message.content, block.at("text").text());
    } else if (type.text() == "thinking") {
      add_line(message.reasoning, block.at("thinking").text());
    } else if (type.text() == "tool_use") {
      message.tool_calls.push_back(
          {block.at("id").text(), block.at("name").text(), block.at("input").json.dump()});
    } else if (type.text() == "tool_result") {
      chat.messages.push_back(tool_result(block));
      has_results = true;
    } else if (type.text() != "redacted_thinking") {
      type.reject("text, thinking, tool_use or tool_result, since Weft's models read nothing else");
    }
  }
  if (!has_results || !message.content.empty()) chat.messages.push_back(std::move(message));
}

void read_tools(Fields& fields, ChatRequest& chat) {
  for (const Field& item : fields.items("tools")) {
    Fields tool(item);
    // The others are Anthropic's own, such as its web search. The model is not told of them.
    if (tool.find("input_schema")) chat.rendering.tools.push_back(tool_in(tool, "input_schema"));
  }
  const std::optional<Field> field = fields.find("tool_choice");
  if (!field) return;
  Fields choice(*field);
  chat.reply.parallel_calls = !choice.is_set("disable_parallel_tool_use");
  if (choice.at("type").text() != "tool") return chat.set_tool_choice(choice.at("type"));
  chat.reply.tool_choice = ToolChoice::Required;
  chat.reply.tool = choice.at("name").text();
}

// Agents send new fields with each release, so only those that would change the answer are refused.
ChatRequest chat_in(Fields& fields, const ServedModel& model) {
  for (const char* key : {"mcp_servers", "container"}) fields.allow_only(key, {Json::array()});
  ChatRequest chat;
  if (const auto system = fields.find("system")) chat.add_instructions(system_text(*system));
  for (const Field& item : fields.at("messages").items()) add_message(item, chat);
  read_tools(fields, chat);
  if (const auto format = fields.find("output_format")) chat.set_format(*format);
  if (const auto field = fields.find("output_config")) {
    Fields config(*field);
    if (const auto format = config.find("format")) chat.set_format(*format);
    if (const auto effort = config.find("effort")) chat.set_effort(*effort);
  }
  const std::optional<Field> thinking = fields.find("thinking");
  chat.rendering.think =
      thinking ? Fields(*thinking).at("type").text() != "disabled" : model.think.value_or(false);
  return chat;
}

class MessagesReply final : public BlockReply {
 public:
  using BlockReply::BlockReply;

  std::string error_event(const ApiError& error) override {
    return text_of(anthropic_error_json(error));
  }

 private:
  using Kind = Block::Kind;

  static Json json_of(const Block& block) {
    if (block.kind == Kind::Text) return Json::object({{"type", "text"}, {"text", block.text}});
    if (block.kind == Kind::Reasoning) {
      return Json::object({{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}});
    }
    return Json::object({{"type", "tool_use"},
                         {"id", block.call_id},
                         {"name", block.tool},
                         {"input", chat::arguments_of({.arguments = block.text})}});
  }

  [[nodiscard]] Json block_event(std::string_view type) const {
    return Json::object({{"type", type}, {"index", blocks().size() - 1}});
  }

  [[nodiscard]] Json stop_json() const {
    Json reason = "end_turn";
    if (!blocks().empty() && blocks().back().kind == Kind::Call) reason = "tool_use";
    if (!ending().stop.empty()) reason = "stop_sequence";
    if (ending().finish_reason != FinishReason::Stop) reason = "max_tokens";
    return Json::object({{"stop_reason", ending().finish_reason ? reason : Json()},
                         {"stop_sequence", ending().stop.empty() ? Json() : Json(ending().stop)}});
  }

  [[nodiscard]] Json usage_json() const {
    const auto [prompt, cached, completion] = usage();
    return Json::object({{"input_tokens", prompt - cached},
                         {"cache_read_input_tokens", cached},
                         {"cache_creation_input_tokens", 0},
                         {"output_tokens", completion}});
  }

  [[nodiscard]] Json whole() const override {
    Json content = Json::array();
    for (const Block& block : blocks()) content.push(json_of(block));
    Json message = stop_json();
    message.add("id", id_)
        .add("type", "message")
        .add("role", "assistant")
        .add("model", order().model);
    return message.add("content", std::move(content)).add("usage", usage_json());
  }

  Events on_start() override {
    return {Json::object({{"type", "message_start"}, {"message", whole()}})};
  }

  Events on_open() override {
    return {block_event("content_block_start").add("content_block", json_of(blocks().back()))};
  }

  Events on_text(std::string_view text) override {
    Json delta = Json::object({{"type", "text_delta"}, {"text", text}});
    if (blocks().back().kind == Kind::Reasoning) {
      delta = Json::object({{"type", "thinking_delta"}, {"thinking", text}});
    } else if (blocks().back().kind == Kind::Call) {
      delta = Json::object({{"type", "input_json_delta"}, {"partial_json", text}});
    }
    return {block_event("content_block_delta").add("delta", delta)};
  }

  Events on_close() override { return {block_event("content_block_stop")}; }

  Events on_end() override {
    return {
        Json::object({{"type", "message_delta"}, {"delta", stop_json()}, {"usage", usage_json()}}),
        Json::object({{"type", "message_stop"}})};
  }

  std::string id_ = chat::random_id("msg_");
};

std::string_view error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    default: return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace

Order read_messages_request(const Json& body, std::string_view credentials,
                            const ServedModel& model) {
  Fields fields({body, ""});
  const auto metadata = fields.find("metadata");
  const auto user = metadata ? Fields(*metadata).find("user_id") : std::nullopt;
  Order order = read_form(fields, concat(credentials, '\n', user ? user->text() : ""), model);
  add_chat(order, fields.at("messages"), chat_in(fields, model), model);
  return order;
}

std::shared_ptr<Reply> messages_reply(Order order, const ServedModel& /*model*/) {
  return std::make_shared<MessagesReply>(std::move(order));
}

Json count_tokens(const Json& body, const ServedModel& model) {
  Fields fields({body, ""});
  const ChatPrompt prompt = prompt_of(fields.at("messages"), chat_in(fields, model), model);
  return Json::object({{"input_tokens", prompt.ids.size()}});
}

Json anthropic_error_json(const ApiError& error) {
  const Json inner = Json::object({{"type", error_type(error.status)}, {"message", error.what()}});
  return Json::object({{"type", "error"}, {"error", inner}});
}

}  // namespace weft::server
