#include "train/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "formats/json.h"
#include "train/record_fields.h"
#include "train/saved_text.h"

namespace weft::train {
namespace {

using Kind = Record::Kind;
using Names = std::initializer_list<std::string_view>;

constexpr std::size_t kMostMessages = 4096;
constexpr std::array<std::string_view, 4> kRoles{"system", "user", "assistant", "tool"};

bool is_role(std::string_view name) { return std::ranges::count(kRoles, name) > 0; }

const Json* find_any(const Json& object, Names names) {
  for (const std::string_view name : names) {
    if (const Json* member = object.find(name)) return member;
  }
  return nullptr;
}

bool is_one_of(const Json& member, Names names) {
  return std::ranges::count(names, member.key()) > 0;
}

/// The members of a record under their usual names. Public data sets often carry several forms of
/// one example, such as Alpaca's fields beside a "text", and the most structured one counts.
struct Fields {
  explicit Fields(const Json& json) {
    if (json.is_array() && !json.items().empty() && json.items()[0].is_object()) messages = &json;
    if (!json.is_object()) return;
    messages = find_any(json, {"messages", "conversations"});
    prompt = json.find("prompt");
    instruction = json.find("instruction");
    reply = find_any(json, {"completion", "output", "response"});
    text = json.find("text");
  }

  [[nodiscard]] std::optional<Kind> kind() const {
    if (messages || (instruction && reply)) return Kind::Conversation;
    if (prompt && reply) {
      return prompt->is_array() || reply->is_array() ? Kind::Conversation : Kind::Completion;
    }
    return text ? std::optional(Kind::Text) : std::nullopt;
  }

  const Json* messages = nullptr;
  const Json* prompt = nullptr;
  const Json* instruction = nullptr;
  const Json* reply = nullptr;
  const Json* text = nullptr;
};

/// A string, a number that stands for its digits, or OpenAI's list of parts.
std::string content_of(const Json& value) {
  if (value.kind() == Json::Kind::Number) return value.dump();
  if (!value.is_array()) return value.as<std::string>();
  std::string text;
  for (const Json& part : value.items()) {
    const Json* words = part.is_object() ? part.find("text") : nullptr;
    if (words == nullptr) part.reject(R"(text, as in {"type": "text", "text": "Hello"})");
    text += words->as<std::string_view>();
  }
  return text;
}

class RecordReader {
 public:
  RecordReader(const Json& json, const Place& place, const Roles& roles)
      : json_(json), fields_(json), roles_(roles), record_{Kind::Text, place} {}

  Record read() && {
    const std::optional<Kind> kind = fields_.kind();
    if (!kind) refuse_fields();
    record_.kind = *kind;
    if (*kind == Kind::Text) {
      record_.text = use(fields_.text)->as<std::string>();
    } else if (fields_.messages) {
      add_messages(*use(fields_.messages));
    } else {
      fields_.instruction ? add_instruction() : add_turn("user", *use(fields_.prompt));
      record_.replies.clear();
      add_turn("assistant", *use(fields_.reply));
    }
    if (!json_.is_object()) return std::move(record_);
    if (*kind != Kind::Text) {
      add_system();
      add_variables();
    }
    note_other_fields();
    return std::move(record_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::InvalidFile, record_.place.text(), parts...);
  }

  [[noreturn]] void refuse_fields() const {
    if (fields_.instruction) refuse(R"( has an "instruction" and no "output"; add it.)");
    if (fields_.prompt) refuse(R"( has a "prompt" and no "completion"; add it.)");
    if (fields_.reply) {
      refuse(" has \"", fields_.reply->key(), R"(" with no "prompt" or "instruction"; add one.)");
    }
    refuse(R"( has no "text", "messages", "prompt" and "completion", or "instruction" and )",
           R"("output"; each record must be an object such as {"text": "a document"}.)");
  }

  const Json* use(const Json* member) {
    used_.insert(member);
    return member;
  }

  /// `fields` are the message's other members.
  void add(std::string role, std::string content, bool is_learnt = true,
           const Json& fields = Json::object()) {
    if (record_.messages.size() == kMostMessages) {
      refuse(" has more messages than the limit of ", kMostMessages, "; divide the conversation.");
    }
    const bool says_something = !ascii::trim(content).empty() || fields.find("tool_calls");
    if (role == "assistant" && is_learnt && says_something) {
      record_.replies.push_back(record_.messages.size());
    }
    record_.messages.push_back({std::move(role), std::move(content)});
    record_.message_fields.push_back(for_template(fields));
  }

  [[nodiscard]] std::string for_template(const Json& object) {
    for (const Json& member : object.members()) record_.template_fields.insert(member.key());
    return object.members().empty() ? "" : object.dump();
  }

  void add_turn(const char* role, const Json& value) {
    value.is_array() ? add_messages(value) : add(role, content_of(value));
  }

  void add_instruction() {
    if (const Json* history = use(json_.find("history"))) {
      for (const Json& pair : history->items()) {
        if (pair.items().size() != 2) pair.reject("an instruction and its reply");
        add("user", content_of(pair.items()[0]));
        add("assistant", content_of(pair.items()[1]));
      }
    }
    std::string request = content_of(*use(fields_.instruction));
    if (const Json* member = use(find_any(json_, {"input", "context"}))) {
      const std::string input = content_of(*member);
      request += concat(request.empty() || input.empty() ? "" : "\n\n", input);
    }
    add("user", std::move(request));
  }

  void add_messages(const Json& list) {
    if (!list.is_array()) list.reject("a list of messages");
    for (const Json& message : list.items()) {
      if (!message.is_object()) message.reject(R"(a message, with a "role" and a "content")");
      Json fields = Json::object();
      for (const Json& member : message.members()) {
        const bool is_weight = member.key() == "weight" && (member == Json(0) || member == Json(1));
        if (is_weight || !has_content(member) ||
            is_one_of(member, {"role", "from", "content", "value"}))
          continue;
        refuse_if_decisive(member, record_.place);
        fields.add(member.key(), member);
      }
      const Json* content = find_any(message, {"content", "value"});
      if (!content && !fields.find("tool_calls"))
        refuse(R"( has a message with no "content"; add it.)");
      const Json* weight = message.find("weight");
      add(role_of(message), content ? content_of(*content) : "", !weight || *weight != Json(0),
          fields);
    }
  }

  [[nodiscard]] std::string role_of(const Json& message) const {
    const Json* member = find_any(message, {"role", "from"});
    if (member == nullptr) refuse(R"( has a message with no "role"; add it.)");
    const auto name = member->as<std::string>();
    if (std::optional<std::string> role = roles_.find(name)) return *std::move(role);
    const bool is_share_gpt = member->key() == "from";
    if (is_share_gpt && name == "human") return "user";
    if (is_share_gpt && name == "gpt") return "assistant";
    refuse(" has the role ", member->dump(), ", which is not system, user or assistant; say what ",
           "each such role stands for, as in --roles agent=assistant,customer=user.");
  }

  /// A system prompt that stands beside the messages.
  void add_system() {
    const Json* member = use(find_any(json_, {"system", "system_prompt", "system_message"}));
    std::vector<Message>& messages = record_.messages;
    std::string content = member ? content_of(*member) : "";
    if (content.empty() || messages.empty() || messages[0] == Message{"system", content}) return;
    if (messages[0].role == "system") {
      refuse(" has a \"", member->key(), "\" that differs from its system message; remove one.");
    }
    messages.insert(messages.begin(), {"system", std::move(content)});
    record_.message_fields.emplace(record_.message_fields.begin());
    for (std::size_t& reply : record_.replies) ++reply;
    record_.kind = Kind::Conversation;
  }

  /// What TRL passes to `apply_chat_template`. Tables keep such values as the text of their JSON.
  void add_variables() {
    const auto value_of = [&](const char* name) -> std::optional<Json> {
      const Json* member = use(json_.find(name));
      if (!member || !has_content(*member)) return std::nullopt;
      if (!member->is_string() || member->key() == "reasoning_effort") return *member;
      return Json::parse(member->as<std::string_view>(),
                         concat('"', name, "\" in ", record_.place.text()));
    };
    Json variables = value_of("chat_template_kwargs").value_or(Json::object());
    for (const char* name : {"tools", "documents", "enable_thinking", "reasoning_effort"}) {
      if (const auto value = value_of(name); value && has_content(*value))
        variables.set(name, *value);
    }
    record_.variables = for_template(variables);
    if (!record_.variables.empty()) record_.kind = Kind::Conversation;
  }

  void note_other_fields() {
    for (const Json& member : json_.members()) {
      if (used_.contains(&member) || !has_content(member)) continue;
      record_.unused_fields.push_back(member.key());
      if (record_.kind == Kind::Text) continue;
      refuse_if_decisive(member, record_.place);
      const bool is_context =
          is_one_of(member, {"input", "context", "history"}) && !fields_.messages;
      if (is_context || is_one_of(member, {"system_prompt", "system_message", "reasoning",
                                           "reasoning_content", "thinking", "tool_calls"})) {
        refuse(" has a \"", member.key(), R"(" whose place in the conversation is not known; )",
               R"(move it into the "messages", or remove it.)");
      }
    }
  }

  const Json& json_;
  Fields fields_;
  const Roles& roles_;
  Record record_;
  std::set<const Json*> used_;  ///< The members of `json_` that have been read.
};

}  // namespace

Roles::Roles(const std::vector<std::string>& pairs) {
  for (const std::string& pair : pairs) {
    const std::string lower = ascii::lower(pair);
    std::string_view rest = lower;
    const std::string_view name = ascii::trim(ascii::take_until(rest, '='));
    const std::string_view role = ascii::trim(rest);
    require(!name.empty() && is_role(role), "--roles has \"", pair,
            "\"; give each name with system, user, assistant or tool, as in "
            "agent=assistant,customer=user.");
    given_[std::string(name)] = role;
  }
}

std::optional<std::string> Roles::find(std::string_view name) const {
  std::string lower = ascii::lower(ascii::trim(name));
  if (const auto given = given_.find(lower); given != given_.end()) return given->second;
  if (lower == "developer") return "system";  // OpenAI's newer name for it.
  return is_role(lower) ? std::optional(std::move(lower)) : std::nullopt;
}

void read_records(const Path& file, const std::string& encoding, const Roles& roles,
                  const std::function<void(Record)>& take) {
  const SavedText text(file, encoding);
  require_text(text.view(), file.string());
  JsonValues values(text.view(), file);
  while (const std::optional<std::string_view> value = values.next()) {
    const Json json = Json::parse(*value, values.place().text());
    take(RecordReader(json, values.place(), roles).read());
  }
  text.require_unchanged();
}

Beginning beginning_of(const Path& file, const std::string& encoding) {
  const SavedText text(file, encoding);
  Beginning beginning;
  try {
    JsonValues values(text.view(), file);
    const std::string_view first = values.next().value_or("");
    if (!first.starts_with('{') && !first.starts_with('[')) return {};
    // Bytes that are not UTF-8 are refused later, when their line can be named.
    beginning.record = Fields(Json::parse(utf8::replace_invalid(first), "")).kind();
    beginning.is_list = first.starts_with('{') && (values.place().item > 0 || values.next());
  } catch (const Error&) {
    return beginning;
  }
  return beginning;
}

}  // namespace weft::train
