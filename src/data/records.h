#pragma once

#include <weft/chat.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/data_files.h"
#include "data/rows.h"

namespace weft::data {

/// One row of a file of records, whichever fields it had.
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
  std::vector<Tool> tools{};
  std::string variables{};
  std::vector<std::string> message_fields{};
  std::set<std::string> template_fields{};   ///< The names of what those hold.
  std::vector<std::string> unused_fields{};  ///< The names of the record's other members.
  /// For a preference: the same conversation with the reply that was rejected.
  std::shared_ptr<const Record> rejected{};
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

/// Passes on each record of a file, and throws at the first bad one, naming its line or row. The
/// records' places point into `file`.
void read_records(const DataFile& file, const Roles& roles,
                  const std::function<void(Record)>& take);
/// The same until `take` returns false.
void read_records_while(const DataFile& file, const Roles& roles,
                        const std::function<bool(Record)>& take);

/// Whether the first record of a file is more than a text.
[[nodiscard]] bool begins_with_reply(const DataFile& file);

}  // namespace weft::data
