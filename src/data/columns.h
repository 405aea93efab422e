#pragma once

// Which of a record's fields, or of a table's columns, is which.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::data {

/// The members of one record, by what they are for. Each is null if the record lacks it.
struct Fields {
  const Json* messages = nullptr;
  const Json* prompt = nullptr;
  const Json* input = nullptr;  ///< What follows the prompt, after a blank line.
  const Json* reply = nullptr;
  const Json* rejected = nullptr;  ///< A worse reply than `reply`.
  const Json* text = nullptr;
  const Json* system = nullptr;
  const Json* reasoning = nullptr;
  const Json* tools = nullptr;
  bool is_alpaca = false;     ///< Whether the prompt is an "instruction".
  bool is_ambiguous = false;  ///< Whether several members could be the prompt, or the reply.

  /// Whether they say what to learn.
  [[nodiscard]] bool is_complete() const { return !is_ambiguous && has_enough(); }
  /// Whether they look like those of a record, even if the user must still choose among them.
  [[nodiscard]] bool is_recognised() const { return is_ambiguous || has_enough(); }

  [[nodiscard]] bool has_enough() const {
    return messages || text || (reply && (prompt || rejected));
  }
};

/// The usual names, and those that the user has given. Letter case and spaces do not matter.
class Columns {
 public:
  Columns() = default;
  /// Each is as in "prompt=question".
  explicit Columns(const std::vector<std::string>& pairs);

  [[nodiscard]] Fields fields_of(const Json& row, bool is_table) const;
  /// Why those are not complete, and the remedy, as what follows the row's place in a sentence.
  [[nodiscard]] std::string fault_of(const Json& row, bool is_table) const;

  /// Whether the user has said to do without this member.
  [[nodiscard]] bool ignores(const Json& member) const;
  /// Whether the user has named the column for this use, such as "prompt".
  [[nodiscard]] bool names(const char* use) const { return named_.contains(use); }
  /// The same for equal settings, and empty for none.
  [[nodiscard]] std::string description() const;

 private:
  class Search;

  std::map<std::string, std::string, std::less<>> named_;  ///< The column for each use.
  std::set<std::string> ignored_;
};

/// A name in lower case, trimmed, and with underscores for its spaces.
[[nodiscard]] std::string folded_name(std::string_view name);

}  // namespace weft::data
