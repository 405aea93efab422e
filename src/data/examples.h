#pragma once

#include <weft/chat.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <ctime>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "data/records.h"

namespace weft::data {

/// Tokens that attend to each other, and to no others.
struct Example {
  std::vector<std::int32_t> ids;
  std::vector<bool> is_target;  ///< For each id, whether the model learns to predict it.

  [[nodiscard]] std::int64_t size() const { return std::ssize(ids); }
  [[nodiscard]] std::int64_t target_count() const;
  /// The tokens from `begin` up to `end`, less any after the last target. Nothing predicts the
  /// first, so it is no target.
  [[nodiscard]] Example slice(std::int64_t begin, std::int64_t end) const;
};

/// A reply of the data, with all that is needed to ask a model for its own.
struct Question {
  std::vector<std::int32_t> ids;       ///< The prompt, as a chat sends it.
  std::string prompt;                  ///< The same for people, without the system message.
  std::vector<std::int32_t> expected;  ///< Without the token that ends it.
  std::optional<ReplyReader> reader{};

  /// A reply's text without the template's markers and without any reasoning, trimmed. Calls of
  /// tools are written as `name(arguments)`.
  [[nodiscard]] std::string readable(std::span<const std::int32_t> reply,
                                     const Tokenizer& tokenizer) const;
};

/// `tokenizer` with a chat template of plain words, "User: …" and "Assistant: …", in which the end
/// of text closes a reply.
[[nodiscard]] Tokenizer with_plain_template(const Tokenizer& tokenizer);

/// Turns records into examples. Threads may share one.
class ExampleEncoder {
 public:
  /// Conversations need a template. One that writes the date takes it from `now`. A conversation
  /// is followed only a little beyond `context` tokens, where it is going to be cut.
  ExampleEncoder(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template, std::time_t now,
                 std::int64_t context = std::numeric_limits<std::int32_t>::max());

  /// Usually one example, and none if there is nothing to learn. Some templates rewrite a reply
  /// once another turn follows, say to drop its reasoning. Such a reply gets an example of its own,
  /// so that each is learnt after the very tokens that come before it in a chat. A preference
  /// gives two examples, of which the second is the rejected one.
  [[nodiscard]] std::vector<Example> encode(const Record& record) const;
  /// One for each reply that is learnt, unless it exceeds the context.
  [[nodiscard]] std::vector<Question> questions(const Record& record) const;

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  /// The source of the template that lays out this record.
  [[nodiscard]] const std::string& template_source(const Record& record) const;

 private:
  [[nodiscard]] std::vector<Example> encode_side(const Record& record) const;
  [[nodiscard]] Example document(std::string_view text) const;
  [[nodiscard]] Example completion(std::string_view prompt, std::string_view reply) const;
  [[nodiscard]] std::vector<Example> conversation(const Record& record) const;
  [[nodiscard]] Example last_reply(std::span<const Message> messages,
                                   const RenderOptions& options) const;
  [[nodiscard]] RenderOptions options_for(const Record& record) const;
  [[nodiscard]] std::vector<Message> messages_of(const Record& record) const;
  /// Takes an end token that is spelt out at the end of `reply` off it, and returns that token.
  std::optional<std::int32_t> take_spelt_end(std::string_view& reply) const;
  void close(std::vector<std::int32_t>& ids) const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  std::vector<std::int32_t> end_ids_;
  std::time_t now_;
  std::int64_t context_;
};

}  // namespace weft::data
