#include "chat/history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/sha256.h"
#include "chat/calls.h"

namespace weft::chat {
namespace {

using jinja::Origin;
using jinja::Text;

/// A message on its way to the template.
struct Entry {
  std::string role;
  Text content;
  std::string_view reasoning{};
  std::span<const ToolCall> calls{};
  std::string_view call_id{};
  std::string_view fields{};
};
using Entries = std::vector<Entry>;

bool has(std::string text, std::string part) {
  const auto is_space = [](char c) { return c == ' ' || c == '\n'; };
  std::erase_if(text, is_space);
  std::erase_if(part, is_space);
  return text.find(part) != std::string::npos;
}

void append_paragraph(Text& text, const Text& more, std::string_view gap) {
  if (text.size() > 0 && more.size() > 0) text.append(gap);
  text.append(more);
}

/// For a format with one call to a message: each call becomes a message, before its own result.
Entries with_single_calls(const Entries& entries) {
  Entries single;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Entry& own = *entry++;
    if (own.calls.size() <= 1) {
      single.push_back(own);
      continue;
    }
    const auto end =
        std::find_if(entry, entries.end(), [](auto& next) { return next.role != "tool"; });
    Entries results(std::exchange(entry, end), end);
    for (std::size_t i = 0; i < own.calls.size(); ++i) {
      single.push_back(i == 0 ? own : Entry{own.role, {}});
      single.back().calls = own.calls.subspan(i, 1);
      const auto result = std::ranges::find(results, own.calls[i].id, &Entry::call_id);
      if (result == results.end()) continue;
      single.push_back(*result);
      results.erase(result);
    }
    single.insert(single.end(), results.begin(), results.end());
  }
  return single;
}

Text description_of(std::span<const Tool> tools) {
  Text text("You can call these tools:\n<tools>\n");
  const Json all = tools_json(tools);
  for (const Json& tool : all.items())
    text.append(spaced(tool.at("function")) + '\n', Origin::Content);
  text.append("</tools>\nTo call one, write:\n");
  const ToolCall example{.name = "NAME", .arguments = R"({"PARAMETER": "VALUE"})"};
  text.append(write_calls({&example, 1}, plain_tool_format()));
  text.append("\nIts result then comes within <tool_response></tool_response>. ");
  text.append("If you need no tool, just answer.");
  return text;
}

/// For a template that knows no tools: results come from the user, and the first message describes
/// the tools.
Entries in_plain_roles(const Entries& entries, std::span<const Tool> tools, bool takes_system) {
  Entries plain;
  bool follows_result = false;
  for (Entry entry : entries) {
    const bool is_result = entry.role == "tool";
    if (is_result) {
      Text wrapped("<tool_response>\n");
      wrapped.append(entry.content);
      wrapped.append("\n</tool_response>");
      entry = {"user", wrapped};
    }
    if (std::exchange(follows_result, is_result) && entry.role == "user") {
      append_paragraph(plain.back().content, entry.content, "\n");
    } else {
      plain.push_back(entry);
    }
  }
  if (tools.empty()) return plain;
  if (takes_system && plain[0].role != "system") plain.insert(plain.begin(), {"system", {}});
  append_paragraph(plain[0].content, description_of(tools), "\n\n");
  return plain;
}

/// Mistral's templates demand nine letters or digits.
std::string id_for(std::string_view id, const ToolSupport& support) {
  const bool fits = id.size() == kIdLength && std::ranges::all_of(id, ascii::is_letter_or_digit);
  if (fits || !support.format || !support.format->has_ids) return std::string(id);
  return sha256(id).substr(0, kIdLength);
}

/// A role counts as the template's own text, since some templates build a token from it, as in
/// '<|' + role + '|>'. So it must not be able to spell one alone.
Text role_of(const Entry& entry) {
  const auto is_plain = [](char c) { return ascii::is_letter_or_digit(c) || c == '_' || c == '-'; };
  require(!entry.role.empty() && std::ranges::all_of(entry.role, is_plain),
          "A role must be one word, such as \"user\", not \"", entry.role, "\".");
  return Text(entry.role);
}

/// `names` has the tool of each call so far, by its id.
Json other_members(const Entry& entry, const ToolSupport& support,
                   std::map<std::string_view, std::string_view>& names) {
  Json members =
      entry.fields.empty() ? Json::object() : Json::parse(entry.fields, "the fields of a message");
  if (!entry.reasoning.empty()) {
    members.set("reasoning_content", entry.reasoning);
    // This is gpt-oss's name, whose template takes it or the content before a call, but not both.
    if (entry.calls.empty() || entry.content.size() == 0) members.set("thinking", entry.reasoning);
  }
  Json calls = Json::array();
  for (const ToolCall& call : entry.calls) {
    names[call.id] = call.name;
    const Json function = Json::object({{"name", call.name}, {"arguments", arguments_of(call)}});
    calls.push(Json::object(
        {{"id", id_for(call.id, support)}, {"type", "function"}, {"function", function}}));
  }
  if (!entry.calls.empty()) members.set("tool_calls", std::move(calls));
  if (!entry.call_id.empty()) {
    members.set("tool_call_id", id_for(entry.call_id, support));
    if (names.contains(entry.call_id)) members.set("name", names[entry.call_id]);
  }
  return members;
}

}  // namespace

ToolSupport probe_tool_support(
    const std::function<std::string(std::span<const Message>, const RenderOptions&)>& render) {
  const std::string name = "probing_tool";
  const std::string id(kIdLength, 'a');
  const RenderOptions options{
      .tools = {{name, "Probes.", R"({"type":"object","properties":{"key":{"type":"string"}}})"}}};
  const auto text_of = [&](const std::vector<Message>& messages) {
    try {
      return render(messages, options);
    } catch (const Error&) {
      return std::string();  // A template may refuse what it does not know.
    }
  };
  const Message question{"user", "Why?"};
  const std::string prompt = text_of({question});
  const std::string history =
      text_of({question,
               {.role = "assistant", .tool_calls = {{id, name, R"({"key":"value"})"}}},
               {.role = "tool", .content = "Done.", .tool_call_id = id}});

  if (has(prompt, name)) {
    for (const ToolFormat& format : tool_formats()) {
      const auto [opening, after_name] = format.forms.front();
      const auto& layout = format.notation.arguments;
      const std::string call =
          concat(opening, format.list_open, format.before_name, name, after_name,
                 layout ? concat(layout->open, layout->before_key, "key") : "{\"key");
      if (has(history, call)) return {.format = &format};
    }
    for (const ToolFormat& format : tool_formats()) {
      if (format.sign.empty() || !has(prompt, std::string(format.sign))) continue;
      return {.format = &format, .writes_calls = false};
    }
  }
  return {.format = &plain_tool_format(),
          .lists_tools = false,
          .writes_calls = false,
          .takes_system = has(text_of({{"system", "Obey."}, question}), "Obey.")};
}

bool involves_tools(std::span<const Message> messages, const RenderOptions& options) {
  return !options.tools.empty() || std::ranges::any_of(messages, [](const Message& message) {
    return !message.tool_calls.empty() || !message.tool_call_id.empty();
  });
}

Json tools_json(std::span<const Tool> tools) {
  Json all = Json::array();
  for (const Tool& tool : tools) {
    const Json function = Json::object({{"name", tool.name},
                                        {"description", tool.description},
                                        {"parameters", parameters_of(tool)}});
    all.push(Json::object({{"type", "function"}, {"function", function}}));
  }
  return all;
}

jinja::List history_for(std::span<const Message> messages, const RenderOptions& options,
                        const ToolSupport& support) {
  Entries entries;
  for (const Message& message : messages) {
    const std::size_t index = entries.size();
    const Origin origin = message.role == "tool" ? Origin::ToolResult : Origin::Content;
    Entry& entry =
        entries.emplace_back(Entry{message.role, Text(message.content, origin), message.reasoning,
                                   message.tool_calls, message.tool_call_id});
    if (index < options.message_fields.size()) entry.fields = options.message_fields[index];
    if (support.writes_calls || entry.calls.empty()) continue;
    append_paragraph(entry.content, write_calls(std::exchange(entry.calls, {}), *support.format),
                     "\n");
  }
  if (support.format && support.format->separator.empty()) entries = with_single_calls(entries);
  if (!support.lists_tools) entries = in_plain_roles(entries, options.tools, support.takes_system);

  jinja::List list;
  std::map<std::string_view, std::string_view> names;
  for (const Entry& entry : entries) {
    jinja::Dict message;
    message.set("role", role_of(entry));
    message.set("content", entry.content);
    const Json others = other_members(entry, support, names);
    for (const Json& member : others.members()) {
      require(member.key() != "role" && member.key() != "content", "The fields of a message ",
              "have \"", member.key(), "\"; give that in the message itself.");
      message.set(Text(member.key(), Origin::Content),
                  jinja::Value::from_json(member, Origin::Content));
    }
    list.emplace_back(std::move(message));
  }
  return list;
}

}  // namespace weft::chat
