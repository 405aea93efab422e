#include "data/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "chat/message_json.h"
#include "data/record_fields.h"
#include "formats/json.h"

namespace weft::data {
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
  return std::ranges::count(names, folded_name(member.key())) > 0;
}

/// A column of Parquet has one type, so each of its objects has the members of all, as nulls.
Json without_nulls(const Json& value) {
  if (!value.is_array() && !value.is_object()) return value;
  Json result = value.is_array() ? Json::array() : Json::object();
  for (const Json& part : value.is_array() ? value.items() : value.members()) {
    if (value.is_array()) result.push(without_nulls(part));
    if (value.is_object() && !part.is_null()) result.add(part.key(), without_nulls(part));
  }
  return result;
}

/// Whether a cell of a table holds messages as the text of their JSON.
bool spells_messages(const Json& cell) {
  const std::string_view text = cell.is_string() ? ascii::trim(cell.as<std::string_view>()) : "";
  return text.starts_with('[') && text.ends_with(']') &&
         (text.find(R"("role")") != std::string::npos ||
          text.find(R"("from")") != std::string::npos);
}

/// A string, a number or a truth value as it is spelt, or OpenAI's list of parts.
std::string content_of(const Json& value) {
  if (value.kind() == Json::Kind::Number || value.kind() == Json::Kind::Bool) return value.dump();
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
  RecordReader(const Json& json, const Place& place, const Columns& columns, const Roles& roles)
      : json_(json),
        fields_(columns.fields_of(json, place.is_in_table())),
        columns_(columns),
        roles_(roles),
        record_{Kind::Text, place} {
    if (!fields_.is_complete()) refuse(columns.fault_of(json, place.is_in_table()));
  }

  Record read() && {
    if (fields_.text) {
      record_.text = use(fields_.text)->as<std::string>();
    } else if (fields_.rejected) {
      add_preference();
    } else {
      add_conversation(fields_.reply);
    }
    if (json_.is_object()) note_other_fields();
    return std::move(record_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::InvalidFile, record_.place.text(), parts...);
  }

  /// Without a `reply`, the messages are all that there is.
  void add_conversation(const Json* reply) {
    record_.kind = fields_.messages || fields_.is_alpaca ? Kind::Conversation : Kind::Completion;
    const Json last = reply ? turn_in(*use(reply)) : Json();
    // Each side of a preference may be the whole conversation, which then repeats any prompt.
    const bool is_whole = fields_.rejected && last.is_array() && !last.items().empty() &&
                          last.items()[0].is_object() && role_of(last.items()[0]) != "assistant";
    use(fields_.messages);
    use(fields_.prompt);
    if (!is_whole) add_prompt();
    if (reply) {
      record_.replies.clear();
      add_turn("assistant", last);
    }
    if (use(fields_.reasoning) && !record_.messages.empty()) {
      record_.messages.back().reasoning = content_of(*fields_.reasoning);
      record_.template_fields.insert("reasoning_content");
      record_.kind = Kind::Conversation;
    }
    if (!json_.is_object()) return;
    add_system();
    add_tools();
    add_variables();
  }

  /// Only the replies from the first difference on are compared.
  void add_preference() {
    add_conversation(fields_.rejected);
    Record rejected = std::exchange(record_, {Kind::Text, record_.place});
    add_conversation(fields_.reply);
    const auto difference = std::ranges::mismatch(record_.messages, rejected.messages).in1;
    const auto shared = static_cast<std::size_t>(difference - record_.messages.begin());
    for (Record* side : {&record_, &rejected}) {
      std::erase_if(side->replies, [&](std::size_t reply) {
        return reply < shared && reply + 1 < side->messages.size();
      });
    }
    record_.rejected = std::make_shared<const Record>(std::move(rejected));
  }

  [[nodiscard]] Json parsed(const Json& member) const {
    if (!member.is_string()) return member;
    return Json::parse(member.as<std::string_view>(),
                       concat('"', member.key(), "\" in ", record_.place.text()));
  }

  /// A text, or a list of messages.
  [[nodiscard]] Json turn_in(const Json& member) const {
    if (member.is_object()) return Json::array({member});
    return record_.place.is_in_table() && spells_messages(member) ? parsed(member) : member;
  }

  /// Tables keep nested values as the text of their JSON, or fill them up with nulls.
  [[nodiscard]] Json nested_in(const Json& member) const {
    return record_.place.is_in_table() && !member.is_string() ? without_nulls(member)
                                                              : parsed(member);
  }

  const Json* use(const Json* member) {
    used_.insert(member);
    return member;
  }

  /// `fields` are the message's other members.
  void add(Message message, bool is_learnt = true, const Json& fields = Json::object()) {
    if (record_.messages.size() == kMostMessages) {
      refuse(" has more messages than the limit of ", kMostMessages, "; divide the conversation.");
    }
    const bool says_something =
        !ascii::trim(message.content).empty() || !message.tool_calls.empty();
    if (message.role == "assistant" && is_learnt && says_something) {
      record_.replies.push_back(record_.messages.size());
    }
    record_.messages.push_back(std::move(message));
    record_.message_fields.push_back(for_template(fields));
  }

  [[nodiscard]] std::string for_template(const Json& object) {
    for (const Json& member : object.members()) record_.template_fields.insert(member.key());
    return object.members().empty() ? "" : object.dump();
  }

  void add_turn(const char* role, const Json& value) {
    value.is_array() ? add_messages(value) : add({role, content_of(value)});
  }

  void add_prompt() {
    if (fields_.messages) return add_messages(turn_in(*fields_.messages));
    if (!fields_.prompt) refuse(R"( has no "prompt" before its two replies; add it.)");
    if (const Json* history = fields_.is_alpaca ? use(json_.find("history")) : nullptr) {
      const Json pairs = parsed(*history);
      for (const Json& pair : pairs.items()) {
        if (pair.items().size() != 2) pair.reject("an instruction and its reply");
        add({"user", content_of(pair.items()[0])});
        add({"assistant", content_of(pair.items()[1])});
      }
    }
    if (!fields_.is_alpaca && !fields_.input) return add_turn("user", turn_in(*fields_.prompt));
    const std::string request = content_of(*fields_.prompt);
    const std::string input = use(fields_.input) ? content_of(*fields_.input) : "";
    add({"user", concat(request, request.empty() || input.empty() ? "" : "\n\n", input)});
  }

  void add_messages(const Json& list) {
    if (!list.is_array()) list.reject("a list of messages");
    record_.kind = Kind::Conversation;
    for (const Json& message : list.items()) {
      if (!message.is_object()) message.reject(R"(a message, with a "role" and a "content")");
      add_message(message);
    }
  }

  /// Calls and reasoning become what they are in a request to the server, and so render alike.
  void add_message(const Json& json) {
    Message message{role_of(json)};
    Json fields = Json::object();
    for (const Json& member : json.members()) {
      const bool is_weight = member.key() == "weight" && (member == Json(0) || member == Json(1));
      const bool is_read =
          std::ranges::count(Names{"role", "from", "content", "value"}, member.key()) > 0;
      if (is_weight || is_read || !has_content(member)) continue;
      if (is_one_of(member, {"reasoning_content", "reasoning", "thinking"})) {
        message.reasoning = member.as<std::string>();
        record_.template_fields.insert("reasoning_content");
      } else if (member.key() == "tool_calls") {
        message.tool_calls = blaming_record(member, chat::calls_from);
      } else if (member.key() == "tool_call_id") {
        message.tool_call_id = content_of(member);
      } else {
        refuse_if_decisive(member, record_.place);
        fields.add(member.key(), member);
      }
    }
    const Json* content = find_any(json, {"content", "value"});
    if (!content && message.tool_calls.empty())
      refuse(R"( has a message with no "content"; add it.)");
    if (content) message.content = content_of(*content);
    const Json* weight = json.find("weight");
    add(std::move(message), !weight || *weight != Json(0), fields);
  }

  /// Reads a nested value. Its text is parsed again, so that an error in it names the record.
  template <class Result>
  [[nodiscard]] Result blaming_record(const Json& member, Result (*read)(const Json&)) const {
    return read(Json::parse(nested_in(member).dump(),
                            concat('"', member.key(), "\" in ", record_.place.text())));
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
           "each such role stands for, as in `roles` agent=assistant,customer=user.");
  }

  /// A system prompt that stands beside the messages.
  void add_system() {
    const Json* member = use(fields_.system);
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

  void add_tools() {
    if (!use(fields_.tools) || !has_content(*fields_.tools)) return;
    record_.tools = blaming_record(*fields_.tools, chat::tools_from);
    if (!record_.tools.empty()) record_.kind = Kind::Conversation;
  }

  /// What TRL passes to `apply_chat_template`.
  void add_variables() {
    const auto value_of = [&](const char* name) -> std::optional<Json> {
      const Json* member = use(json_.find(name));
      if (!member || !has_content(*member)) return std::nullopt;
      return member->key() == "reasoning_effort" ? *member : nested_in(*member);
    };
    Json variables = value_of("chat_template_kwargs").value_or(Json::object());
    for (const char* name : {"documents", "enable_thinking", "reasoning_effort"}) {
      if (const auto value = value_of(name); value && has_content(*value))
        variables.set(name, *value);
    }
    record_.variables = for_template(variables);
    if (!record_.variables.empty()) record_.kind = Kind::Conversation;
  }

  void note_other_fields() {
    for (const Json& member : json_.members()) {
      if (used_.contains(&member) || !has_content(member) || columns_.ignores(member)) continue;
      record_.unused_fields.push_back(member.key());
      if (record_.kind == Kind::Text) continue;
      refuse_if_decisive(member, record_.place);
      // A user who has named the prompt has left the other columns out on purpose.
      if (columns_.names("prompt")) continue;
      const bool is_context =
          is_one_of(member, {"input", "context", "history"}) && !fields_.messages;
      if (is_context || is_one_of(member, {"system_prompt", "system_message", "reasoning",
                                           "reasoning_content", "thinking", "tool_calls"})) {
        refuse(" has a \"", member.key(), R"(" whose place in the conversation is not known; )",
               "say what it is, as in `columns` input=NAME, reasoning=NAME or ignore=NAME.");
      }
    }
  }

  const Json& json_;
  Fields fields_;
  const Columns& columns_;
  const Roles& roles_;
  Record record_;
  std::set<const Json*> used_;  ///< The members of `json_` that have been read.
};

void read_rows(const DataFile& file, const RowTaker& take) {
  const Reading& reading = file.reading;
  switch (format_of(file)) {
    case Format::Csv: return read_csv_rows(file.path, reading.encoding, reading.columns, take);
    case Format::Parquet: return read_parquet_rows(file.path, take);
    case Format::Json: return read_json_rows(file.path, reading.encoding, take);
  }
}

}  // namespace

Roles::Roles(const std::vector<std::string>& pairs) {
  for (const std::string& pair : pairs) {
    const std::string lower = ascii::lower(pair);
    std::string_view rest = lower;
    const std::string_view name = ascii::trim(ascii::take_until(rest, '='));
    const std::string_view role = ascii::trim(rest);
    require(!name.empty() && is_role(role), "`roles` has \"", pair,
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

void read_records_while(const DataFile& file, const Roles& roles,
                        const std::function<bool(Record)>& take) {
  read_rows(file, [&](const Json& row, const Place& place) {
    return take(RecordReader(row, place, file.reading.columns, roles).read());
  });
}

void read_records(const DataFile& file, const Roles& roles,
                  const std::function<void(Record)>& take) {
  read_records_while(file, roles, [&](Record record) {
    take(std::move(record));
    return true;
  });
}

bool begins_with_reply(const DataFile& file) {
  bool has_reply = false;
  read_rows(file, [&](const Json& row, const Place& place) {
    const Fields fields = file.reading.columns.fields_of(row, place.is_in_table());
    has_reply = fields.is_complete() && !fields.text;
    return false;
  });
  return has_reply;
}

}  // namespace weft::data
