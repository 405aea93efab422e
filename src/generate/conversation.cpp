#include <weft/chat.h>

#include <algorithm>

#include "base/fail.h"
#include "generate/inference.h"

namespace weft {
namespace {

/// Where each turn begins. A turn has a message of the user, the replies, and the tools' results.
std::vector<std::size_t> turns_of(const std::vector<Message>& messages) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].role == "user") starts.push_back(i);
  }
  return starts;
}

std::vector<Message> without_oldest(std::int64_t turns, std::vector<Message> messages) {
  if (turns <= 0) return messages;
  const std::vector<std::size_t> starts = turns_of(messages);
  messages.erase(messages.begin() + starts[0], messages.begin() + starts[turns]);
  return messages;
}

}  // namespace

Conversation::Conversation(const LanguageModel& model, ChatTemplate chat_template,
                           const ConversationOptions& options)
    : template_(std::move(chat_template)),
      rendering_{.variables = options.variables,
                 .tools = options.tools,
                 .think = options.think,
                 .reasoning_effort = options.reasoning_effort},
      generator_(model, template_.tokenizer(), options.inference) {
  if (options.system) messages_.push_back({"system", *options.system});
}

// Dropping a turn moves every later token, so the cache must be filled again. Freeing a quarter of
// the context beyond the reply's room spreads that cost over at least as many new tokens, however
// short the turns are.
ChatPrompt Conversation::fit(std::vector<Message>& messages, std::int64_t max_tokens,
                             const ReplyOptions& reply) const {
  const std::int64_t context = generator_.context();
  const std::int64_t room = std::max<std::int64_t>(1, std::min(max_tokens, context / 4));
  ChatPrompt prompt = template_.prompt(messages, rendering_, reply);
  if (std::ssize(prompt.ids) + room <= context) return prompt;

  const std::int64_t most_kept = context - room - (context / 4);
  std::int64_t too_few = 0;
  std::int64_t enough = std::ssize(turns_of(messages)) - 1;
  while (enough - too_few > 1) {
    const std::int64_t turns = (too_few + enough) / 2;
    const auto ids = template_.encode(without_oldest(turns, messages), rendering_);
    (std::ssize(ids) <= most_kept ? enough : too_few) = turns;
  }
  messages = without_oldest(enough, std::move(messages));
  prompt = template_.prompt(messages, rendering_, reply);
  require(std::ssize(prompt.ids) < context, "The message takes ", prompt.ids.size(),
          " tokens with the system message and the template, which leaves no room in a context of ",
          context, "; shorten it, or enlarge the context.");
  return prompt;
}

Turn Conversation::send(std::string content, GenerateOptions options, const ReplyOptions& reply) {
  return send_all({{"user", std::move(content)}}, std::move(options), reply);
}

Turn Conversation::send_all(const std::vector<Message>& added, GenerateOptions options,
                            const ReplyOptions& reply) {
  std::vector<Message> messages = messages_;
  messages.insert(messages.end(), added.begin(), added.end());
  const std::int64_t turns = std::ssize(turns_of(messages));
  ChatPrompt prompt = fit(messages, options.max_tokens, reply);
  require(!prompt.grammar || !options.grammar,
          "A reply with tools or a schema cannot have a grammar too; use its json_schema.");
  if (prompt.grammar) options.grammar = prompt.grammar;
  options.reuse_cache = true;
  generator_.start(prompt.ids, options);

  const bool is_open = messages.back().role == "assistant" && messages.back().tool_calls.empty();
  continues_ = is_open && !messages.back().content.empty();
  if (!is_open) messages.push_back({"assistant", ""});
  messages_ = std::move(messages);
  reader_ = std::move(prompt.reader);
  text_.clear();
  return {.prompt_tokens = std::ssize(prompt.ids),
          .reused_tokens = generator_.result().reused_tokens,
          .dropped_turns = turns - std::ssize(turns_of(messages_))};
}

std::optional<Message> Conversation::next_part() {
  if (!reader_) return std::nullopt;
  std::optional<std::string> text = generator_.next();
  Message part = text ? reader_->push(*text) : reader_->finish();
  Message& reply = messages_.back();
  reply.reasoning += part.reasoning;
  reply.content += part.content;
  reply.tool_calls = part.tool_calls;
  if (!text) {
    reader_.reset();
    return part;
  }
  const Generation& result = generator_.result();
  if (*text == result.text && !continues_ &&
      inference::begins_with_added_space(template_.tokenizer(), result.ids)) {
    text->erase(0, 1);
  }
  text_ += *text;
  return part;
}

std::optional<std::string> Conversation::next() {
  const std::size_t before = text_.size();
  if (!next_part() || !reader_) return std::nullopt;
  return text_.substr(before);
}

Generation Conversation::reply() const {
  Generation result = generator_.result();
  result.text = text_;
  return result;
}

void Conversation::set_messages(std::vector<Message> messages) {
  cancel();
  while (next_part()) {
  }
  messages_ = std::move(messages);
}

}  // namespace weft
