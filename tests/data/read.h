#pragma once

#include <string>
#include <vector>

#include "chat/message_json.h"
#include "data/records.h"

namespace weft::data {

/// All that is read from a file, a record to a line: "Q=>A" for a plain exchange.
inline std::string records_in(const Path& path, const std::vector<std::string>& columns = {},
                              const std::string& encoding = "") {
  std::string text;
  const Reading reading{.encoding = encoding, .columns = Columns(columns)};
  const auto describe = [&](const Record& record) {
    text += record.text;
    for (const Tool& tool : record.tools) text += concat(tool.name, tool.parameters, ' ');
    for (const Message& message : record.messages) {
      const bool is_plain = message == Message{message.role, message.content};
      text += concat(&message == record.messages.data() ? "" : "=>",
                     is_plain ? message.content : chat::to_json(message).dump());
    }
  };
  for (const DataFile& file : list_data({path.string()}, {}, {}, reading)) {
    read_records(file, {}, [&](const Record& record) {
      describe(record);
      text += record.rejected ? " over " : "";
      if (record.rejected) describe(*record.rejected);
      text += '\n';
    });
  }
  return text;
}

}  // namespace weft::data
