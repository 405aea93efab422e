#pragma once

#include <weft/chat.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "train/json_values.h"

namespace weft::train {

/// One line of JSON Lines or item of an array, whichever fields it had.
struct Record {
  enum class Kind : std::uint8_t {
    Text,          ///< A document, all of which is learnt.
    Completion,    ///< Two messages, which a model without a chat template sees joined.
    Conversation,  ///< Messages.
  };

  Kind kind;
  Place place;
  std::string text{};
  std::vector<Message> messages{};
  std::vector<std::size_t> replies{};  ///< The messages to learn, in order.
  // What the chat template gets besides the messages, as in `RenderOptions`.
  std::string variables{};
  std::vector<std::string> message_fields{};
  std::set<std::string> template_fields{};   ///< The names of the members of those two.
  std::vector<std::string> unused_fields{};  ///< The names of the record's other members.
};

/// The roles that chat templates know, and the user's names for them.
class Roles {
 public:
  Roles() = default;
  /// Each is as in "agent=assistant".
  explicit Roles(const std::vector<std::string>& pairs);

  /// The role that `name` stands for, in whatever case.
  [[nodiscard]] std::optional<std::string> find(std::string_view name) const;

 private:
  std::map<std::string, std::string> given_;
};

/// Passes on each record of a JSON file, and throws at the first bad one, naming its line. The
/// records' places point to `file`. `encoding` is as for `to_utf8`.
void read_records(const Path& file, const std::string& encoding, const Roles& roles,
                  const std::function<void(Record)>& take);

/// How a file begins.
struct Beginning {
  std::optional<Record::Kind> record;  ///< Set if it is JSON that has the fields of a record.
  bool is_list = false;  ///< Whether it is an array of objects, or one object after another.
};
[[nodiscard]] Beginning beginning_of(const Path& file, const std::string& encoding);

}  // namespace weft::train
