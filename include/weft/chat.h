#pragma once

#include <weft/detail/export.h>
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

namespace chat {
struct Expectation;
}  // namespace chat

/// A function that a model may ask its caller to run.
struct Tool {
  std::string name{};         ///< Up to 128 letters, digits and any of `_-.:/`.
  std::string description{};  ///< What it does, for the model.
  std::string parameters{};   ///< The JSON Schema of its arguments; empty if it has none.
  /// Refuses a keyword of the schema that Weft cannot enforce, which is otherwise skipped.
  bool strict = false;
};

/// A model's request to run a tool.
struct ToolCall {
  std::string id{};         ///< The result names it as its `tool_call_id`.
  std::string name{};       ///< The tool's.
  std::string arguments{};  ///< The text of a JSON object.

  bool operator==(const ToolCall&) const = default;
};

/// One entry of a chat.
struct Message {
  std::string role{};       ///< One word, such as "system", "user", "assistant" or "tool".
  std::string content{};    ///< What was said, or what a tool returned.
  std::string reasoning{};  ///< What the assistant thought before it answered.
  std::vector<ToolCall> tool_calls{};  ///< Those that the assistant made.
  std::string tool_call_id{};          ///< For a tool's result: the call that it answers.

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
  /// For each message, a JSON object with its other members, such as {"name": "Ada"}. A message
  /// whose entry is empty or missing has none.
  std::vector<std::string> message_fields{};
  /// A template that knows no tools gets a system message that describes them.
  std::vector<Tool> tools{};
  std::optional<bool> think{};     ///< Turns reasoning on or off, if the template has a switch.
  std::string reasoning_effort{};  ///< Such as "low" or "high", if the template takes one.
};

/// Whether a reply may call tools.
enum class ToolChoice : std::uint8_t { Auto, None, Required };

/// What a reply must be like.
struct ReplyOptions {
  ToolChoice tool_choice = ToolChoice::Auto;  ///< It means nothing without tools.
  std::string tool{};          ///< If set, the name of the only tool that may be called.
  bool parallel_calls = true;  ///< Allows several calls, if the model's format does.
  std::string json_schema{};   ///< If set, the answer fits it, as in `Grammar::from_schema`.
};

/// Takes a reply's text apart into reasoning, content and tool calls, wherever its pieces are cut.
class WEFT_API ReplyReader {
 public:
  /// Private to Weft; `ChatTemplate::prompt` makes one.
  explicit ReplyReader(chat::Expectation expectation);

  /// The reasoning and the content that became certain with this text.
  Message push(std::string_view text);
  /// The rest, and all calls. One that was cut short, or is malformed, stays content.
  Message finish();
  /// The reply so far.
  [[nodiscard]] const Message& message() const { return message_; }

 private:
  enum class Stage : std::uint8_t { Start, Reasoning, BeforeAnswer, Answer, Calls };

  /// Each reads what it can of `held_`, and tells whether there is more to do.
  [[nodiscard]] bool read_start(bool is_last);
  [[nodiscard]] bool read_reasoning(bool is_last, Message& part);
  [[nodiscard]] bool read_before_answer(bool is_last);
  [[nodiscard]] bool read_answer(bool is_last, Message& part);
  [[nodiscard]] Message read(bool is_last);

  detail::Handle<const chat::Expectation> expected_;
  Stage stage_;
  bool drops_space_;  ///< Whether the text's first space is the tokenizer's own.
  bool trims_;        ///< Whether white space at this place belongs to a marker.
  std::string held_;
  Message message_{.role = "assistant"};
};

/// All that is needed to generate a reply and to read it.
struct ChatPrompt {
  std::vector<std::int32_t> ids;   ///< The prompt.
  std::optional<Grammar> grammar;  ///< For `GenerateOptions`, if there are tools or a schema.
  ReplyReader reader;              ///< For the generated text.
};

/// A model's Jinja template, which lays out messages as the model saw them in training. It never
/// changes; copies are cheap, and threads may share one.
class WEFT_API ChatTemplate {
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

  /// The prompt for the assistant's reply. If the last message is the assistant's own, the reply
  /// continues it.
  [[nodiscard]] ChatPrompt prompt(std::span<const Message> messages,
                                  const RenderOptions& options = {},
                                  const ReplyOptions& reply = {}) const;

  /// Private to Weft: that text, with a record of which bytes the template wrote itself.
  [[nodiscard]] jinja::Text lay_out(std::span<const Message> messages,
                                    const RenderOptions& options) const;
  /// Private to Weft: the ids of such a text.
  [[nodiscard]] std::vector<std::int32_t> ids_of(const jinja::Text& text) const;

  /// The one that it was made with.
  [[nodiscard]] const Tokenizer& tokenizer() const;

 private:
  struct WEFT_PRIVATE State;
  detail::Handle<const State> state_;
};

/// The settings of a `Conversation`.
struct ConversationOptions {
  /// The system message. Without one, many templates write their own.
  std::optional<std::string> system{};
  std::string variables{};         ///< As in `RenderOptions`.
  InferenceOptions inference{};    ///< As for a `Generator`.
  std::vector<Tool> tools{};       ///< This and the next two are as in `RenderOptions`.
  std::optional<bool> think{};     ///< Reasoning on or off.
  std::string reasoning_effort{};  ///< How much of it.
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
class WEFT_API Conversation {
 public:
  /// Begins a chat, which takes its tokenizer from the template.
  Conversation(const LanguageModel& model, ChatTemplate chat_template,
               const ConversationOptions& options = {});

  /// Adds a message of the user, and begins the reply. If it throws, the messages are as they were.
  ///
  /// A reply gets room for `max_tokens` or a quarter of the context, whichever is less. When that
  /// is lacking, the oldest turns go, but never the system message.
  Turn send(std::string content, GenerateOptions options = {}, const ReplyOptions& reply = {});

  /// The same for any messages, such as the results of all calls that the last reply made.
  Turn send_all(const std::vector<Message>& added, GenerateOptions options = {},
                const ReplyOptions& reply = {});

  /// As `Generator::next`: the text as the model writes it, with any markers of reasoning and of
  /// calls. The reply joins the messages as it comes, so a cancelled one stays.
  std::optional<std::string> next();

  /// The same, taken apart as by a `ReplyReader`. The last part has the tool calls.
  std::optional<Message> next_part();

  /// Makes the next call of `next` end the reply. Any thread may call this one method.
  void cancel() { generator_.cancel(); }

  /// The last reply so far, as `next` gives it. Throws before the first `send`.
  [[nodiscard]] Generation reply() const;

  /// The messages that the model still sees.
  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }

  /// Ends any reply, and replaces the messages. The KV cache keeps what they have in common.
  void set_messages(std::vector<Message> messages);

 private:
  [[nodiscard]] ChatPrompt fit(std::vector<Message>& messages, std::int64_t max_tokens,
                               const ReplyOptions& reply) const;

  ChatTemplate template_;
  RenderOptions rendering_;
  Generator generator_;
  std::vector<Message> messages_;
  std::optional<ReplyReader> reader_;  ///< While a reply is under way.
  bool continues_ = false;             ///< Whether that adds to a message that was given.
  std::string text_;                   ///< Its text so far.
};

}  // namespace weft
