#include "saved_chat.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/file.h"
#include "chat/message_json.h"

namespace weft::cli {
namespace {

std::vector<Message> chat_in(std::string_view text, const std::string& file) {
  const Json json = Json::parse(text, file);
  std::vector<Message> messages;
  for (const Json& message : (json.is_array() ? json : json.at("messages")).items()) {
    messages.push_back(chat::message_from(message));
  }
  return messages;
}

std::string_view last_line(std::string_view text) {
  return text.substr(text.find_last_of("\r\n") + 1);
}

bool is_chat_line(std::string_view line) {
  return line.starts_with('{') && line.ends_with('}') &&
         line.find("\"messages\"") != std::string_view::npos;
}

}  // namespace

std::size_t save_chat(const std::string& file, const std::vector<Message>& messages,
                      const std::vector<Message>& earlier) {
  std::string text(ascii::trim(is_file(file) ? read_text(file) : ""));
  if (!text.empty()) {
    const std::string_view line = last_line(text);
    require(is_chat_line(line), file,
            " holds something else than a chat on each line; choose another name");
    if (chat_in(line, file) == earlier) text.resize(text.size() - line.size());
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
  }
  Json all = Json::array();
  for (const Message& message : messages) all.push(chat::to_json(message));
  text += Json::object({{"messages", all}}).dump() + '\n';
  write_file(file, text);
  return std::ranges::count(text, '\n');
}

std::vector<Message> load_chat(const std::string& file) {
  const std::string text(ascii::trim(read_text(file)));
  return chat_in(is_chat_line(last_line(text)) ? last_line(text) : text, file);
}

}  // namespace weft::cli
