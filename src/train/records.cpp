#include "train/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"
#include "formats/json.h"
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
      record_.text = fields_.text->as<std::string>();
      return std::move(record_);
    }
    if (fields_.messages) {
      add_messages(*fields_.messages);
    } else {
      fields_.instruction ? add_instruction() : add_turn("user", *fields_.prompt);
      record_.replies.clear();
      add_turn("assistant", *fields_.reply);
    }
    add_system();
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

  void add(std::string role, std::string content, bool is_learnt = true) {
    if (record_.messages.size() == kMostMessages) {
      refuse(" has more messages than the limit of ", kMostMessages, "; divide the conversation.");
    }
    if (role == "assistant" && is_learnt && !ascii::trim(content).empty()) {
      record_.replies.push_back(record_.messages.size());
    }
    record_.messages.push_back({std::move(role), std::move(content)});
  }

  void add_turn(const char* role, const Json& value) {
    value.is_array() ? add_messages(value) : add(role, content_of(value));
  }

  void add_instruction() {
    if (const Json* history = json_.find("history")) {
      for (const Json& pair : history->items()) {
        if (pair.items().size() != 2) pair.reject("an instruction and its reply");
        add("user", content_of(pair.items()[0]));
        add("assistant", content_of(pair.items()[1]));
      }
    }
    std::string request = content_of(*fields_.instruction);
    if (const Json* member = find_any(json_, {"input", "context"})) {
      const std::string input = content_of(*member);
      request += concat(request.empty() || input.empty() ? "" : "\n\n", input);
    }
    add("user", std::move(request));
  }

  void add_messages(const Json& list) {
    if (!list.is_array()) list.reject("a list of messages");
    for (const Json& message : list.items()) {
      if (!message.is_object()) message.reject(R"(a message, with a "role" and a "content")");
      const Json* calls = find_any(message, {"tool_calls", "function_call"});
      if (calls && !(calls->is_array() && calls->items().empty())) {
        refuse(R"( has tool calls, which Weft does not render; write them into the "content".)");
      }
      const Json* content = find_any(message, {"content", "value"});
      if (content == nullptr) refuse(R"( has a message with no "content"; add it.)");
      add(role_of(message), content_of(*content), message.get("weight", 1.0) != 0);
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
    const Json* member = json_.is_object() ? json_.find("system") : nullptr;
    std::vector<Message>& messages = record_.messages;
    if (member == nullptr || messages.empty() || messages[0].role == "system") return;
    std::string content = content_of(*member);
    if (content.empty()) return;
    messages.insert(messages.begin(), {"system", std::move(content)});
    for (std::size_t& reply : record_.replies) ++reply;
    record_.kind = Kind::Conversation;
  }

  const Json& json_;
  Fields fields_;
  const Roles& roles_;
  Record record_;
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

void read_records(const Path& file, const Roles& roles, const Listener& listener,
                  const std::function<void(Record)>& take) {
  const SavedText text(file);
  JsonValues values(text.view(), file);
  bool is_repaired = false;
  while (std::optional<std::string_view> value = values.next()) {
    std::string repaired;
    if (!utf8::is_valid(*value)) {
      if (!std::exchange(is_repaired, true)) notice_invalid_bytes(values.place(), listener);
      repaired = utf8::replace_invalid(*value);
      value = repaired;
    }
    const Json json = Json::parse(*value, values.place().text());
    take(RecordReader(json, values.place(), roles).read());
  }
}

std::optional<Kind> kind_of_first_record(const Path& file) {
  const SavedText text(file);
  try {
    const std::string_view first = JsonValues(text.view(), file).next().value_or("");
    if (!first.starts_with('{') && !first.starts_with('[')) return std::nullopt;
    const Json json = Json::parse(utf8::replace_invalid(first), "");
    return Fields(json).kind();
  } catch (const Error&) {
    return std::nullopt;
  }
}

void notice_invalid_bytes(const Place& first, const Listener& listener) {
  listener.notice(*first.file, " is not all UTF-8, from line ", first.line,
                  " on, and its invalid bytes are read as U+FFFD; if it is in another encoding, "
                  "such as Windows-1252, save it as UTF-8");
}

}  // namespace weft::train
