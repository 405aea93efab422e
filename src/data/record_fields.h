#pragma once

// The members of a record that Weft does not read itself. Most are notes, such as an id, but some
// say what is to be learnt, and training without them would teach something else.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "data/listener.h"
#include "data/records.h"
#include "formats/json.h"

namespace weft::data {

/// Whether a member is more than null or empty, as tables have in the cells that a row leaves out.
[[nodiscard]] bool has_content(const Json& member);

/// Throws if this member of a record with a reply, or of a message, would change what is learnt.
void refuse_if_decisive(const Json& member, const Place& place);

/// Collects the fields that training does not use, to name each once.
class UnusedFields {
 public:
  /// Takes those that no reader has used.
  void add(const Record& record);
  /// Takes those that go to a chat template, unless its `source` uses them.
  void add_for_template(const Record& record, std::string_view source);
  void tell(const Listener& listener) const;

 private:
  void add(const std::string& name, const Place& place);

  std::map<std::string, Place> first_;
};

}  // namespace weft::data
