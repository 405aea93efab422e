#pragma once

#include <weft/chat.h>

#include <optional>
#include <span>
#include <vector>

#include "chat/formats.h"

namespace weft::chat {

/// Where a prompt leaves off.
enum class Opening : std::uint8_t { Free, WithinReasoning, Answer, WithinAnswer };

/// The form that a reply will have: perhaps reasoning, and then an answer, calls or both.
struct Expectation {
  const ReasoningFormat* reasoning = nullptr;
  Opening opening = Opening::Answer;
  const ToolFormat* format = nullptr;  ///< Null if the prompt describes no tools.
  std::vector<Tool> tools;             ///< Those that may be called.
  ReplyOptions reply;
  bool has_added_space = false;  ///< SentencePiece puts one before a text's first word.

  /// Whether text rules out calls after it.
  [[nodiscard]] bool calls_lead() const { return format->leads || !reply.json_schema.empty(); }
};

/// Those of `tools` that `reply` allows. Throws if their names are bad, or it demands a missing
/// one.
[[nodiscard]] std::vector<Tool> callable_tools(std::span<const Tool> tools,
                                               const ReplyOptions& reply);

/// The replies of that form that go on from the answer's beginning `begun`. Nothing if any text
/// will do.
[[nodiscard]] std::optional<Grammar> grammar_of(const Expectation& expected,
                                                std::string_view begun);

}  // namespace weft::chat
