#pragma once

#include <weft/chat.h>

#include <functional>
#include <span>

#include "chat/formats.h"
#include "formats/json.h"
#include "text/jinja/value.h"

// A chat's messages as a template can take them. Weft writes what the template leaves out.

namespace weft::chat {

/// What a template does about tools. The default trusts it with everything.
struct ToolSupport {
  const ToolFormat* format = nullptr;
  bool lists_tools = true;   ///< And takes their results.
  bool writes_calls = true;  ///< Those of earlier replies.
  bool takes_system = true;
};

/// Finds that out by giving a few small chats to `render`.
[[nodiscard]] ToolSupport probe_tool_support(
    const std::function<std::string(std::span<const Message>, const RenderOptions&)>& render);

[[nodiscard]] bool involves_tools(std::span<const Message> messages, const RenderOptions& options);

/// The templates' variable `tools`.
[[nodiscard]] Json tools_json(std::span<const Tool> tools);

/// The templates' variable `messages`.
[[nodiscard]] jinja::List history_for(std::span<const Message> messages,
                                      const RenderOptions& options, const ToolSupport& support);

}  // namespace weft::chat
