#include "data/columns.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/ascii.h"
#include "base/fail.h"

namespace weft::data {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr auto kUses =
    std::to_array<std::string_view>({"prompt", "completion", "input", "system", "reasoning",
                                     "chosen", "rejected", "messages", "tools", "text", "ignore"});
constexpr auto kPrompts = std::to_array<std::string_view>(
    {"prompt", "instruction", "question", "input", "query", "problem", "user"});
constexpr auto kReplies = std::to_array<std::string_view>(
    {"completion", "output", "response", "answer", "reply", "solution", "assistant"});
/// Beside a text, these suggest that it is a prompt.
constexpr auto kLabels = std::to_array<std::string_view>(
    {"label", "category", "class", "intent", "sentiment", "summary", "target"});

std::string listed(const Json& row) {
  constexpr std::size_t kMostListed = 40;
  constexpr std::size_t kLongestName = 60;
  const std::vector<Json>& members = row.members();
  std::string text;
  for (const Json& member : std::span(members).first(std::min(members.size(), kMostListed))) {
    text += concat(text.empty() ? "" : ", ", Json(member.key().substr(0, kLongestName)).dump());
  }
  return members.size() > kMostListed ? text + " and more" : text;
}

}  // namespace

/// Public data sets often carry several forms of one example, such as Alpaca's fields beside a
/// "text". The most structured one counts.
class Columns::Search {
 public:
  Search(const Columns& columns, const Json& row, bool is_table)
      : columns_(columns), is_table_(is_table) {
    for (const Json& member : row.members()) {
      if (!member.is_null()) members_.emplace_back(folded_name(member.key()), &member);
    }
  }

  Fields run() && {
    if (columns_.names("text")) {
      fields_.text = find("text", {});
      return fields_;
    }
    fields_.system = find("system", {"system", "system_prompt", "system_message"});
    fields_.tools = find("tools", {"tools"});
    fields_.reasoning = find("reasoning", {});
    find_exchange();
    const bool is_begun = columns_.names("prompt") || columns_.names("completion") ||
                          columns_.names("messages") || columns_.names("rejected");
    if (!fields_.is_complete() && !is_begun) find_text();
    if (!fields_.is_recognised()) find_usual_names();
    if (fields_.prompt) {
      fields_.is_alpaca = folded_name(fields_.prompt->key()) == "instruction";
      fields_.input = fields_.is_alpaca ? find("input", {"input", "context"}) : find("input", {});
    }
    return fields_;
  }

 private:
  void find_exchange() {
    if (!columns_.names("completion")) {
      fields_.rejected = find("rejected", {"rejected"});
      fields_.reply = fields_.rejected ? find("chosen", {"chosen"}) : nullptr;
    }
    if (!fields_.reply) {
      fields_.rejected = nullptr;
      if (columns_.names("chosen") || columns_.names("rejected")) return;
      fields_.reply = find("completion", {"completion", "output", "response"});
    }
    fields_.prompt = find("prompt", {"instruction", "prompt"});
    if (fields_.rejected && !fields_.prompt && !columns_.names("prompt"))
      fields_.prompt = find_only(kPrompts);
    const bool is_pair = columns_.names("prompt") || columns_.names("completion") ||
                         (fields_.rejected && fields_.prompt);
    if (is_pair && !columns_.names("messages")) return;
    fields_.messages = find("messages", {"messages", "conversations"});
    if (!fields_.messages) return;
    fields_.prompt = nullptr;
    if (!fields_.rejected && !columns_.names("completion")) fields_.reply = nullptr;
  }

  void find_text() {
    const Json* text = find("text", {"text"});
    if (!text) return;
    fields_ = {.text = text, .is_ambiguous = fields_.is_ambiguous};
    if (is_table_ && (find_only(kReplies) || find_only(kLabels))) fields_.is_ambiguous = true;
  }

  void find_usual_names() {
    if (!columns_.names("prompt") && !fields_.prompt) fields_.prompt = find_only(kPrompts);
    if (!columns_.names("completion") && !columns_.names("rejected") && !fields_.reply)
      fields_.reply = find_only(kReplies);
  }

  /// The member that the user has named for this use, or else the first with a `usual` name.
  const Json* find(std::string_view use, Names usual) {
    if (const auto named = columns_.named_.find(use); named != columns_.named_.end())
      return member_named(named->second);
    for (const std::string_view name : usual) {
      if (const Json* member = is_free(name) ? member_named(name) : nullptr) return member;
    }
    return nullptr;
  }

  const Json* find_only(std::span<const std::string_view> usual) {
    const Json* found = nullptr;
    for (const auto& [name, member] : members_) {
      if (std::ranges::count(usual, name) == 0 || !is_free(name)) continue;
      if (found) fields_.is_ambiguous = true;
      found = member;
    }
    return found;
  }

  const Json* member_named(std::string_view name) {
    const Json* found = nullptr;
    for (const auto& [own, member] : members_) {
      if (own != name) continue;
      if (found && is_table_) fields_.is_ambiguous = true;
      if (!found || member->key() == name) found = member;
    }
    return found;
  }

  [[nodiscard]] bool is_free(std::string_view name) const {
    const auto has_it = [&](const auto& named) { return named.second == name; };
    return std::ranges::count(columns_.ignored_, name) == 0 &&
           std::ranges::none_of(columns_.named_, has_it);
  }

  const Columns& columns_;
  bool is_table_;
  std::vector<std::pair<std::string, const Json*>> members_;  ///< By their folded names.
  Fields fields_;
};

std::string folded_name(std::string_view name) {
  std::string folded = ascii::lower(ascii::trim(name));
  std::ranges::replace(folded, ' ', '_');
  return folded;
}

Columns::Columns(const std::vector<std::string>& pairs) {
  for (const std::string& pair : pairs) {
    std::string_view rest = pair;
    const std::string use = folded_name(ascii::take_until(rest, '='));
    const std::string name = folded_name(rest);
    std::string uses;
    for (const std::string_view own : kUses) uses += concat(uses.empty() ? "" : ", ", own);
    require(!name.empty() && std::ranges::count(kUses, use) > 0, "`columns` has \"", pair,
            "\"; write USE=NAME, as in prompt=question, where USE is one of ", uses, '.');
    if (use == "ignore") {
      ignored_.insert(name);
    } else {
      require(named_.emplace(use, name).second, "`columns` has two columns as the ", use,
              "; name one, or let a second follow the prompt as input=NAME.");
    }
  }
}

Fields Columns::fields_of(const Json& row, bool is_table) const {
  if (row.is_array() && !row.items().empty() && row.items()[0].is_object())
    return {.messages = &row};
  if (!row.is_object()) return {};
  // Every row of a table has each column, so a name that one lacks is misspelt.
  for (const auto& named : named_) {
    const auto is_it = [&](const Json& cell) { return folded_name(cell.key()) == named.second; };
    if (is_table && std::ranges::none_of(row.members(), is_it)) return {};
  }
  return Search(*this, row, is_table).run();
}

std::string Columns::fault_of(const Json& row, bool is_table) const {
  constexpr const char* kRemedy =
      "; say which is which, as in `columns` prompt=NAME,completion=NAME";
  if (!row.is_object() || row.members().empty())
    return R"( is no record; write an object such as {"text": "a document"}.)";
  Json filled = Json::object();
  std::set<std::string> names;
  for (const Json& member : row.members()) {
    filled.add(member.key(), "");
    names.insert(folded_name(member.key()));
  }
  const std::string found = concat(" has the ", is_table ? "columns " : "fields ", listed(row));
  for (const auto& [use, name] : named_) {
    if (!names.contains(name))
      return concat(found, ", and no \"", name, "\"; correct `columns` ", use, "=NAME.");
  }

  const Fields whole = fields_of(filled, is_table);
  if (whole.is_ambiguous) {
    return concat(found, ", which can be learnt in more than one way", kRemedy,
                  whole.text ? ", or text=NAME." : ".");
  }
  for (const Json* needed :
       {whole.messages, whole.prompt, whole.reply, whole.rejected, whole.text}) {
    if (whole.is_complete() && needed && !row.find(needed->key()))
      return concat(" has no ", Json(needed->key()).dump(), "; fill it in, or delete the record.");
  }
  return concat(found, R"(, and no "text", "messages", "prompt" and "completion", or )",
                R"("instruction" and "output")", kRemedy, '.');
}

bool Columns::ignores(const Json& member) const {
  const std::string name = folded_name(member.key());
  return ignored_.contains(name) ||
         (names("completion") && (name == "chosen" || name == "rejected"));
}

std::string Columns::description() const {
  std::string text;
  for (const auto& [use, name] : named_) text += concat(use, '=', name, '\n');
  for (const std::string& name : ignored_) text += concat("ignore=", name, '\n');
  return text;
}

}  // namespace weft::data
