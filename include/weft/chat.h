#pragma once

#include <weft/detail/handle.h>
#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace jinja {
class Text;
}  // namespace jinja

/// One entry of a chat.
struct Message {
  std::string role{};     ///< One word, such as "system", "user" or "assistant".
  std::string content{};  ///< What was said.

  bool operator==(const Message&) const = default;
};

/// The settings of `ChatTemplate::render` and `encode`.
struct RenderOptions {
  /// Ends the text with the opening of the assistant's reply.
  bool add_generation_prompt = true;
  /// A JSON object with more variables for the template, such as {"enable_thinking": false}.
  std::string variables{};
  /// For templates that write the date; by default the present.
  std::optional<std::time_t> now{};
  /// For each message, a JSON object with its other members, such as {"reasoning_content": "…"} or
  /// {"tool_calls": […]}. A message whose entry is empty or missing has none.
  std::vector<std::string> message_fields{};
};

/// A model's Jinja template, which lays out messages as the model saw them in training. It never
/// changes; copies are cheap, and threads may share one.
class ChatTemplate {
 public:
  /// The template that came with `tokenizer`. Throws if there is none.
  explicit ChatTemplate(const Tokenizer& tokenizer);
  /// A template of your own, from its Jinja source. Throws if Weft cannot parse that.
  ChatTemplate(const Tokenizer& tokenizer, std::string_view source);

  /// The text that transformers' `apply_chat_template` gives.
  [[nodiscard]] std::string render(std::span<const Message> messages,
                                   const RenderOptions& options = {}) const;

  /// The ids of that text. Special tokens, BOS among them, come only from the template: what spells
  /// one in a message or in `options.variables` is ordinary text.
  [[nodiscard]] std::vector<std::int32_t> encode(std::span<const Message> messages,
                                                 const RenderOptions& options = {}) const;

  /// Private to Weft: that text, with a record of which bytes the template wrote itself.
  [[nodiscard]] jinja::Text lay_out(std::span<const Message> messages,
                                    const RenderOptions& options) const;

  /// The one that it was made with.
  [[nodiscard]] const Tokenizer& tokenizer() const;

 private:
  struct State;
  detail::Handle<const State> state_;
};

/// The settings of a `Conversation`.
struct ConversationOptions {
  /// The system message. Without one, many templates write their own.
  std::optional<std::string> system{};
  std::string variables{};       ///< As in `RenderOptions`.
  InferenceOptions inference{};  ///< As for a `Generator`.
};

/// What `Conversation::send` did.
struct Turn {
  std::int64_t prompt_tokens = 0;  ///< Of all messages so far, with the template's own.
  std::int64_t reused_tokens = 0;  ///< Those of the prompt that were in the KV cache already.
  /// Messages of the user that were forgotten, with their replies.
  std::int64_t dropped_turns = 0;
};

/// A chat with a model, whose parameters must stay as they are: each turn computes only the tokens
/// that the KV cache lacks.
///
///     conversation.send("What is a weft?", options);
///     while (const auto text = conversation.next()) std::cout << *text;
class Conversation {
 public:
  /// Begins a chat, which takes its tokenizer from the template.
  Conversation(const LanguageModel& model, ChatTemplate chat_template,
               const ConversationOptions& options = {});

  /// Adds a message of the user, and begins the reply. If it throws, the messages are as they were.
  ///
  /// A reply gets room for `max_tokens` or a quarter of the context, whichever is less. When that
  /// is lacking, the oldest turns go, but never the system message.
  Turn send(std::string content, GenerateOptions options = {});
  /// As `Generator::next`. The reply joins the messages as it comes, so a cancelled one stays.
  std::optional<std::string> next();
  /// Makes the next call of `next` end the reply. Any thread may call this one method.
  void cancel() { generator_.cancel(); }

  /// The last reply so far. Throws before the first `send`.
  [[nodiscard]] Generation reply() const;
  /// The messages that the model still sees.
  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }

 private:
  [[nodiscard]] std::vector<std::int32_t> fit(std::vector<Message>& messages,
                                              std::int64_t max_tokens) const;

  ChatTemplate template_;
  RenderOptions rendering_;
  Generator generator_;
  std::vector<Message> messages_;
};

}  // namespace weft
