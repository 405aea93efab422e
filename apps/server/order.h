#pragma once

#include <weft/chat.h>
#include <weft/error.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/api_error.h"
#include "server/fields.h"
#include "server/scheduler.h"

// The one model of a request for text, into which each protocol's fields are read.

namespace weft::server {

struct ServedModel {
  std::string name;
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  GenerateOptions defaults;  ///< For the fields that a request leaves out.
  std::int64_t context = 0;
  std::optional<bool> think{};          ///< Likewise.
  std::vector<std::string> adapters{};  ///< The names of `InferenceOptions::adapters`.
};

/// A request for text, checked and tokenised.
struct Order {
  std::string model;  ///< The name of the base or the adapter that answers.
  bool streams = false;
  bool streams_usage = false;
  Tasks tasks;
  std::optional<ReplyReader> reader;  ///< For a chat. Each choice takes a copy.
  std::vector<std::string> echoes;    ///< The text of each prompt, if the reply repeats it.
  Json settings;                      ///< Those of the request that the reply repeats.
};

struct ChatRequest {
  std::vector<Message> messages;
  RenderOptions rendering;
  ReplyOptions reply;

  /// Takes an effort of OpenAI's or Anthropic's, where "none" turns reasoning off.
  void set_effort(const Field& effort);
  /// Takes "none", "auto", or "required", which Anthropic calls "any".
  void set_tool_choice(const Field& choice);
  /// Takes OpenAI's `parallel_tool_calls` and `tool_choice`. A chosen tool's `name` lies in the
  /// choice's member `holder`, or without one in the choice itself.
  void set_tool_use(Fields& fields, std::string_view holder = {});
  /// Takes {"type": "text"}, "json_object" or "json_schema", whose `schema` lies in `format` itself
  /// or in its member `json_schema`.
  void set_format(const Field& format);
  /// Adds a system message. Many templates take only one, at the start, so later ones are the
  /// user's.
  void add_instructions(const std::string& text);
};

inline constexpr std::int64_t kMostChoices = 128;
inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

/// An order without its prompts, from the fields that all protocols share. `credentials` are those
/// that came with the request, whether or not the server asks for any. Requests with different ones
/// share nothing in the KV cache.
[[nodiscard]] Order read_form(Fields& fields, std::string_view credentials,
                              const ServedModel& model, std::int64_t max_tokens = kUnbounded);

/// `source` is the field to blame.
void add_prompt(Order& order, const Field& source, const std::vector<std::int32_t>& prompt,
                const ServedModel& model);
void add_chat(Order& order, const Field& source, const ChatRequest& chat, const ServedModel& model);
[[nodiscard]] ChatPrompt prompt_of(const Field& source, ChatRequest chat, const ServedModel& model);

/// A string, or an array of parts that are all text.
[[nodiscard]] std::string text_in(const Field& content);

/// A tool, whose JSON Schema is under `schema_key`.
[[nodiscard]] Tool tool_in(Fields& fields, std::string_view schema_key);

/// What the library refuses while it does `work` is the fault of `source`.
auto blaming(const Field& source, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw ApiError(400, error.what(), source.name, "invalid_value");
  }
}

}  // namespace weft::server
