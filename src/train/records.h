#pragma once

#include <weft/chat.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "train/json_values.h"
#include "train/listener.h"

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
/// records' places point to `file`.
void read_records(const Path& file, const Roles& roles, const Listener& listener,
                  const std::function<void(Record)>& take);

/// Nothing unless the file begins with JSON that has the fields of a record.
[[nodiscard]] std::optional<Record::Kind> kind_of_first_record(const Path& file);

void notice_invalid_bytes(const Place& first, const Listener& listener);

}  // namespace weft::train
