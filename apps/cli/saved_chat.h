#pragma once

#include <weft/chat.h>

#include <string>
#include <vector>

// Chats in a file of JSON Lines, each as {"messages": […]}, which is what `weft train` reads.

namespace weft::cli {

/// Adds a line, and so keeps all that the file has. Only if its last chat is `earlier`, that one is
/// replaced. Returns the number of its chats.
std::size_t save_chat(const std::string& file, const std::vector<Message>& messages,
                      const std::vector<Message>& earlier);

/// The file's last chat. The file may also be one JSON object, or one list of messages.
[[nodiscard]] std::vector<Message> load_chat(const std::string& file);

}  // namespace weft::cli
