#include <weft/chat.h>

#include <algorithm>

#include "base/fail.h"
#include "generate/inference.h"

namespace weft {
namespace {

/// `messages` are perhaps the system's, then turns of two, and then one of the user.
std::vector<Message> without_oldest(std::int64_t turns, std::vector<Message> messages) {
  const auto first = messages.begin() + (messages.front().role == "system" ? 1 : 0);
  messages.erase(first, first + 2 * turns);
  return messages;
}

}  // namespace

Conversation::Conversation(const LanguageModel& model, ChatTemplate chat_template,
                           const ConversationOptions& options)
    : template_(std::move(chat_template)),
      rendering_{.variables = options.variables},
      generator_(model, template_.tokenizer(), options.inference) {
  if (options.system) messages_.push_back({"system", *options.system});
}

// Dropping a turn moves every later token, so the cache must be filled again. Freeing a quarter of
// the context beyond the reply's room spreads that cost over at least as many new tokens, however
// short the turns are.
std::vector<std::int32_t> Conversation::fit(std::vector<Message>& messages,
                                            std::int64_t max_tokens) const {
  const std::int64_t context = generator_.context();
  const std::int64_t room = std::max<std::int64_t>(1, std::min(max_tokens, context / 4));
  std::vector<std::int32_t> prompt = template_.encode(messages, rendering_);
  if (std::ssize(prompt) + room <= context) return prompt;

  const std::int64_t most_kept = context - room - (context / 4);
  std::int64_t too_few = 0;
  std::int64_t enough = (std::ssize(messages) - 1) / 2;
  while (enough - too_few > 1) {
    const std::int64_t turns = (too_few + enough) / 2;
    prompt = template_.encode(without_oldest(turns, messages), rendering_);
    (std::ssize(prompt) <= most_kept ? enough : too_few) = turns;
  }
  messages = without_oldest(enough, std::move(messages));
  prompt = template_.encode(messages, rendering_);
  require(std::ssize(prompt) < context, "The message takes ", prompt.size(),
          " tokens with the system message and the template, which leaves no room in a context of ",
          context, "; shorten it, or enlarge the context.");
  return prompt;
}

Turn Conversation::send(std::string content, GenerateOptions options) {
  std::vector<Message> messages = messages_;
  messages.push_back({"user", std::move(content)});
  const std::int64_t count = std::ssize(messages);
  const std::vector<std::int32_t> prompt = fit(messages, options.max_tokens);
  const std::int64_t dropped_turns = (count - std::ssize(messages)) / 2;
  options.reuse_cache = true;
  generator_.start(prompt, options);

  messages.push_back({"assistant", ""});
  messages_ = std::move(messages);
  return {.prompt_tokens = std::ssize(prompt),
          .reused_tokens = generator_.result().reused_tokens,
          .dropped_turns = dropped_turns};
}

std::optional<std::string> Conversation::next() {
  std::optional<std::string> text = generator_.next();
  if (!text) return text;
  const Generation& result = generator_.result();
  if (*text == result.text &&
      inference::begins_with_added_space(template_.tokenizer(), result.ids)) {
    text->erase(0, 1);
  }
  messages_.back().content += *text;
  return text;
}

Generation Conversation::reply() const {
  Generation result = generator_.result();
  result.text = messages_.back().content;
  return result;
}

}  // namespace weft
