#include "server/responses.h"

#include <array>
#include <ctime>

#include "base/fail.h"
#include "chat/calls.h"
#include "server/block_reply.h"

namespace weft::server {
namespace {

/// A reply's reasoning, text and calls are separate items, which make one message again.
Message& open_reply(ChatRequest& chat) {
  if (chat.messages.empty() || chat.messages.back().role != "assistant") {
    chat.messages.push_back({.role = "assistant"});
  }
  return chat.messages.back();
}

void add_message(Fields& item, ChatRequest& chat) {
  const Field role = item.at("role");
  const std::string text = text_in(item.at("content"));
  if (role.text() == "system" || role.text() == "developer") return chat.add_instructions(text);
  if (role.text() == "user") return chat.messages.push_back({"user", text});
  if (role.text() != "assistant") role.reject("system, developer, user or assistant");
  open_reply(chat).content += text;
}

void add_item(const Field& field, ChatRequest& chat) {
  Fields item(field);
  const std::optional<Field> type = item.find("type");
  if (!type || type->text() == "message") return add_message(item, chat);
  if (type->text() == "function_call") {
    open_reply(chat).tool_calls.push_back(
        {item.at("call_id").text(), item.at("name").text(), item.at("arguments").text()});
  } else if (type->text() == "function_call_output") {
    chat.messages.push_back({.role = "tool",
                             .content = text_in(item.at("output")),
                             .tool_call_id = item.at("call_id").text()});
  } else if (type->text() == "reasoning") {
    if (const auto content = item.find("content")) open_reply(chat).reasoning += text_in(*content);
  } else {
    type->reject("message, reasoning, function_call or function_call_output");
  }
}

void read_tools(Fields& fields, ChatRequest& chat) {
  for (const Field& item : fields.items("tools")) {
    Fields tool(item);
    const Field type = tool.at("type");
    if (type.text() == "custom") type.reject("\"function\"");
    // The others are OpenAI's own, such as its web search. The model is not told of them.
    if (type.text() == "function") chat.rendering.tools.push_back(tool_in(tool, "parameters"));
  }
  chat.set_tool_use(fields);
}

class ResponsesReply final : public BlockReply {
 public:
  using BlockReply::BlockReply;

  std::string error_event(const ApiError& error) override {
    return text_of(
        event("error").add("code", nullptr).add("message", error.what()).add("param", nullptr));
  }

 private:
  using Kind = Block::Kind;

  static Json part_of(const Block& block) {
    if (block.kind == Kind::Reasoning)
      return Json::object({{"type", "reasoning_text"}, {"text", block.text}});
    return Json::object({{"type", "output_text"},
                         {"text", block.text},
                         {"annotations", Json::array()},
                         {"logprobs", Json::array()}});
  }

  [[nodiscard]] std::string id_of(std::size_t index) const {
    constexpr std::array kPrefixes{"rs_", "msg_", "fc_"};
    return concat(kPrefixes.at(static_cast<std::size_t>(blocks()[index].kind)), id_, index);
  }

  [[nodiscard]] Json item_of(std::size_t index, bool is_done) const {
    const Block& block = blocks()[index];
    Json item =
        Json::object({{"id", id_of(index)}, {"status", is_done ? "completed" : "in_progress"}});
    if (block.kind == Kind::Call) {
      item.add("type", "function_call").add("call_id", block.call_id);
      return item.add("name", block.tool).add("arguments", block.text);
    }
    item.add("content", is_done ? Json::array().push(part_of(block)) : Json::array());
    if (block.kind == Kind::Text) return item.add("type", "message").add("role", "assistant");
    return item.add("type", "reasoning").add("summary", Json::array());
  }

  [[nodiscard]] Json usage_json() const {
    const auto [prompt, cached, completion] = usage();
    return Json::object(
        {{"input_tokens", prompt},
         {"input_tokens_details",
          Json::object({{"cached_tokens", cached}, {"cache_write_tokens", 0}})},
         {"output_tokens", completion},
         {"output_tokens_details", Json::object({{"reasoning_tokens", reasoning_tokens()}})},
         {"total_tokens", prompt + completion}});
  }

  [[nodiscard]] bool is_cut_short() const { return ending().finish_reason == FinishReason::Length; }
  [[nodiscard]] const char* status() const {
    if (!ending().finish_reason) return "in_progress";
    return is_cut_short() ? "incomplete" : "completed";
  }

  [[nodiscard]] Json whole() const override {
    Json output = Json::array();
    for (std::size_t i = 0; i < blocks().size(); ++i) output.push(item_of(i, true));
    Json response = order().settings;
    response.add("id", "resp_" + id_).add("object", "response").add("created_at", created_);
    response.add("model", order().model)
        .add("status", status())
        .add("store", false)
        .add("error", nullptr);
    response.add("incomplete_details",
                 is_cut_short() ? Json::object({{"reason", "max_output_tokens"}}) : Json());
    return response.add("output", std::move(output))
        .add("usage", ending().finish_reason ? usage_json() : Json());
  }

  Json event(std::string_view type) {
    return Json::object({{"type", type}, {"sequence_number", events_++}});
  }

  Json item_event(std::string_view stage, bool is_done) {
    const std::size_t index = blocks().size() - 1;
    return event(concat("response.output_item.", stage))
        .add("output_index", index)
        .add("item", item_of(index, is_done));
  }

  /// One about the last block's only part, or about its arguments.
  Json part_event(std::string_view type) {
    const std::size_t index = blocks().size() - 1;
    Json json =
        event(concat("response.", type)).add("item_id", id_of(index)).add("output_index", index);
    if (blocks().back().kind != Kind::Call) json.add("content_index", 0);
    return type.starts_with("output_text") ? json.add("logprobs", Json::array()) : json;
  }

  [[nodiscard]] std::string text_type() const {
    constexpr std::array kTypes{"reasoning_text", "output_text", "function_call_arguments"};
    return kTypes.at(static_cast<std::size_t>(blocks().back().kind));
  }

  Events on_start() override {
    return {event("response.created").add("response", whole()),
            event("response.in_progress").add("response", whole())};
  }

  Events on_open() override {
    if (blocks().back().kind == Kind::Call) return {item_event("added", false)};
    return {item_event("added", false),
            part_event("content_part.added").add("part", part_of(blocks().back()))};
  }

  Events on_text(std::string_view text) override {
    return {part_event(text_type() + ".delta").add("delta", text)};
  }

  Events on_close() override {
    const Block& block = blocks().back();
    Json done = part_event(text_type() + ".done");
    if (block.kind == Kind::Call) {
      return {done.add("name", block.tool).add("arguments", block.text), item_event("done", true)};
    }
    return {done.add("text", block.text),
            part_event("content_part.done").add("part", part_of(block)), item_event("done", true)};
  }

  Events on_end() override {
    return {event(concat("response.", status())).add("response", whole())};
  }

  std::string id_ = chat::random_id("");
  std::int64_t created_ = std::time(nullptr);
  std::int64_t events_ = 0;
};

}  // namespace

// Agents send new fields with each release, so only those that would change the answer are refused.
Order read_responses_request(const Json& body, std::string_view credentials,
                             const ServedModel& model) {
  Fields fields({body, ""});
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (const auto field = fields.find(key)) {
      field->reject("left out, since Weft stores nothing; send all earlier items as `input`");
    }
  }
  fields.allow_only("background", {false});
  fields.allow_only("top_logprobs", {0});
  Order order = read_form(fields, credentials, model);

  ChatRequest chat;
  if (const auto text = fields.find("instructions")) chat.add_instructions(text->text());
  const Field input = fields.at("input");
  if (input.json.is_array()) {
    for (const Field& item : input.items()) add_item(item, chat);
  } else {
    chat.messages.push_back({"user", input.text()});
  }
  read_tools(fields, chat);
  if (const auto text = fields.find("text")) {
    if (const auto format = Fields(*text).find("format")) chat.set_format(*format);
  }
  if (const auto reasoning = fields.find("reasoning")) {
    if (const auto effort = Fields(*reasoning).find("effort")) chat.set_effort(*effort);
  }
  add_chat(order, input, chat, model);

  order.settings = Json::object({{"parallel_tool_calls", chat.reply.parallel_calls},
                                 {"tool_choice", "auto"},
                                 {"tools", Json::array()}});
  for (const char* key :
       {"tool_choice", "tools", "text", "instructions", "metadata", "temperature", "top_p"}) {
    if (const Json* given = body.find(key)) order.settings.set(key, *given);
  }
  return order;
}

std::shared_ptr<Reply> responses_reply(Order order, const ServedModel& /*model*/) {
  return std::make_shared<ResponsesReply>(std::move(order));
}

}  // namespace weft::server
