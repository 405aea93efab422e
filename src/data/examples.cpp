#include "data/examples.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "chat/calls.h"
#include "chat/rendered_text.h"
#include "data/reply_text.h"
#include "text/definition.h"

namespace weft::data {
namespace {

using Ids = std::vector<std::int32_t>;

constexpr const char* kPlainTemplate =
    "{% for message in messages %}"
    "{{ (message['role'] | capitalize) + ': ' + message['content'] }}"
    "{% if message['role'] == 'assistant' and eos_token %}{{ eos_token }}{% endif %}{{ '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}";

std::size_t shared_prefix(const Ids& a, const Ids& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Example with_targets_from(Ids ids, std::size_t first) {
  std::vector<bool> is_target(ids.size());
  for (std::size_t i = std::max<std::size_t>(first, 1); i < ids.size(); ++i) is_target[i] = true;
  return {std::move(ids), std::move(is_target)};
}

/// The tokens of a prompt and then those of its reply. `joined` has those of both as one text, and
/// serves unless one of them spans the seam, where a model could never draw it.
Ids after_prompt(const Ids& prompt, Ids joined, const Ids& reply) {
  if (shared_prefix(prompt, joined) == prompt.size()) return joined;
  joined = prompt;
  joined.insert(joined.end(), reply.begin(), reply.end());
  return joined;
}

std::string with_calls(const Message& message) {
  std::string text(ascii::trim(message.content));
  for (const ToolCall& call : message.tool_calls) {
    text += concat(text.empty() ? "" : "\n", call.name, '(', chat::arguments_of(call).dump(), ')');
  }
  return text;
}

/// A lone message needs no role.
std::string transcript_of(std::span<const Message> messages) {
  if (messages.size() > 1 && messages[0].role == "system") messages = messages.subspan(1);
  if (messages.size() == 1) return messages[0].content;
  std::string text;
  for (const Message& message : messages) {
    text += concat(text.empty() ? "" : "\n", message.role, ": ", with_calls(message));
  }
  return text;
}

}  // namespace

std::string Question::readable(std::span<const std::int32_t> reply,
                               const Tokenizer& tokenizer) const {
  Message message{.content = utf8::replace_invalid(tokenizer.decode(reply))};
  if (std::optional<ReplyReader> own = reader) {
    own->push(message.content);
    own->finish();
    message = own->message();
  }
  for (const std::int32_t id : reply) {
    const text::AddedToken* token = tokenizer.definition().added_token(id);
    if (!token || !token->special) continue;
    if (const std::size_t at = message.content.find(token->text); at != std::string::npos)
      message.content.erase(at, token->text.size());
  }
  return with_calls(message);
}

std::int64_t Example::target_count() const {
  return std::count(is_target.begin(), is_target.end(), true);
}

Example Example::slice(std::int64_t begin, std::int64_t end) const {
  end = std::min(end, size());
  while (end > begin && !is_target[end - 1]) --end;
  if (end - begin < 2) return {};
  Example part{{ids.begin() + begin, ids.begin() + end},
               {is_target.begin() + begin, is_target.begin() + end}};
  part.is_target[0] = false;
  return part;
}

Tokenizer with_plain_template(const Tokenizer& tokenizer) {
  text::Definition definition = tokenizer.definition();
  definition.chat_template =
      concat(tokenizer.adds_begin_of_text() ? "{{ bos_token }}" : "", kPlainTemplate);
  return Tokenizer(std::move(definition));
}

ExampleEncoder::ExampleEncoder(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template,
                               std::time_t now, std::int64_t context)
    : tokenizer_(std::move(tokenizer)),
      template_(std::move(chat_template)),
      end_ids_(tokenizer_.end_ids()),
      now_(now),
      context_(context) {}

const std::string& ExampleEncoder::template_source(const Record& record) const {
  // Some models have another template for chats with tools.
  const auto& named = tokenizer_.definition().named_templates;
  const auto for_tools = named.find("tool_use");
  return record.tools.empty() || for_tools == named.end() ? tokenizer_.chat_template()
                                                          : for_tools->second;
}

std::vector<Example> ExampleEncoder::encode(const Record& record) const {
  std::vector<Example> examples = encode_side(record);
  if (!record.rejected) return examples;
  std::vector<Example> rejected = encode_side(*record.rejected);
  if (examples.empty() || rejected.empty()) return {};
  if (examples.size() > 1 || rejected.size() > 1) {
    fail(ErrorKind::InvalidFile, record.place.text(), " compares several turns, which this chat ",
         "template does not keep as they were written; let only the last replies differ.");
  }
  examples.push_back(std::move(rejected[0]));
  return examples;
}

std::vector<Question> ExampleEncoder::questions(const Record& record) const {
  const std::vector<Message> messages = messages_of(record);
  const RenderOptions options = options_for(record);
  std::vector<Question> questions;
  for (const std::size_t reply : record.replies) {
    const auto before = std::span(messages).first(reply);
    const Example example = template_ ? last_reply(std::span(messages).first(reply + 1), options)
                                      : completion(messages[0].content, messages[1].content);
    if (example.size() > context_ + 1) break;
    if (before.empty() || example.target_count() == 0) continue;
    const auto seam = example.ids.end() - example.target_count();
    Question& question = questions.emplace_back(
        Question{{example.ids.begin(), seam}, transcript_of(before), {seam, example.ids.end()}});
    if (std::ranges::count(end_ids_, example.ids.back()) > 0) question.expected.pop_back();
    if (template_ && before.back().role != "assistant")
      question.reader = template_->prompt(before, options).reader;
  }
  return questions;
}

RenderOptions ExampleEncoder::options_for(const Record& record) const {
  return {.variables = record.variables,
          .now = now_,
          .message_fields = record.message_fields,
          .tools = record.tools};
}

std::vector<Message> ExampleEncoder::messages_of(const Record& record) const {
  std::vector<Message> messages = record.messages;
  for (Message& message : messages) {
    // The template ends each turn itself.
    if (std::string_view text = message.content;
        message.role == "assistant" && take_spelt_end(text))
      message.content.resize(text.size());
  }
  return messages;
}

std::vector<Example> ExampleEncoder::encode_side(const Record& record) const {
  const bool is_text = record.kind == Record::Kind::Text;
  if (is_text ? ascii::trim(record.text).empty() : record.replies.empty()) return {};
  std::vector<Example> examples;
  try {
    if (is_text) {
      examples = {document(record.text)};
    } else if (record.kind == Record::Kind::Completion && !template_) {
      examples = {completion(record.messages[0].content, record.messages[1].content)};
    } else {
      examples = conversation(record);
    }
  } catch (const Error& error) {
    fail(error.kind(), record.place.text(), ": ", error.what());
  }
  std::erase_if(examples, [](const Example& example) { return example.target_count() == 0; });
  return examples;
}

Example ExampleEncoder::document(std::string_view text) const {
  Ids ids = tokenizer_.encode_prompt(text, SpecialTokens::Parse);
  close(ids);
  return with_targets_from(std::move(ids), 0);
}

/// The prompt has the tokens that `generate` gives it.
Example ExampleEncoder::completion(std::string_view prompt, std::string_view reply) const {
  const std::optional<std::int32_t> end = take_spelt_end(reply);
  const Ids sent = tokenizer_.encode_prompt(prompt, SpecialTokens::Parse);
  Ids ids = after_prompt(sent, tokenizer_.encode_prompt(concat(prompt, reply)),
                         tokenizer_.encode_continuation(reply));
  if (end) ids.push_back(*end);
  close(ids);
  return with_targets_from(std::move(ids), sent.size());
}

std::vector<Example> ExampleEncoder::conversation(const Record& record) const {
  const RenderOptions options = options_for(record);
  const std::vector<Message> messages = messages_of(record);

  // Each reply is rendered with all before it, so going on to the end would take quadratic time.
  std::vector<Example> turns;
  for (const std::size_t reply : record.replies) {
    const Example& turn =
        turns.emplace_back(last_reply(std::span(messages).first(reply + 1), options));
    if (turn.size() - turn.target_count() > context_) break;
  }
  std::vector<Example> examples;
  for (Example& turn : std::views::reverse(turns)) {
    const auto longer = std::ranges::find_if(examples, [&](const Example& example) {
      return shared_prefix(turn.ids, example.ids) == turn.ids.size();
    });
    if (longer == examples.end()) {
      examples.push_back(std::move(turn));
      continue;
    }
    for (std::size_t i = 0; i < turn.ids.size(); ++i) {
      if (turn.is_target[i]) longer->is_target[i] = true;
    }
  }
  std::ranges::reverse(examples);
  return examples;
}

/// The messages up to the token that ends the last one's turn. A message's own text is never such
/// a token.
Example ExampleEncoder::last_reply(std::span<const Message> messages,
                                   const RenderOptions& options) const {
  const auto [prompt, reply] = reply_text(*template_, messages, options);
  jinja::Text joined = prompt;
  joined.append(reply);
  const Ids sent = template_->ids_of(prompt);
  Ids ids =
      after_prompt(sent, template_->ids_of(joined),
                   tokenizer_.encode_continuation(reply.bytes(), chat::written_by_template(reply)));
  if (ids.size() == sent.size()) return {};  // The template leaves the reply out.
  const auto end = std::find_first_of(ids.begin() + std::ssize(sent), ids.end(), end_ids_.begin(),
                                      end_ids_.end());
  if (end != ids.end()) ids.erase(end + 1, ids.end());
  close(ids);
  return with_targets_from(std::move(ids), sent.size());
}

std::optional<std::int32_t> ExampleEncoder::take_spelt_end(std::string_view& reply) const {
  std::optional<std::int32_t> first;
  while (true) {
    const std::string_view text = reply.substr(0, reply.find_last_not_of(" \t\r\n") + 1);
    const auto id = std::ranges::find_if(end_ids_, [&](std::int32_t own) {
      return tokenizer_.definition().added_token(own) && text.ends_with(tokenizer_.token(own));
    });
    if (id == end_ids_.end() || tokenizer_.token(*id).empty()) return first;
    reply = text.substr(0, text.size() - tokenizer_.token(*id).size());
    first = *id;
  }
}

/// Without a token that ends it, a model would not learn to stop.
void ExampleEncoder::close(Ids& ids) const {
  const std::optional<std::int32_t> end = tokenizer_.end_of_text();
  if (end && (ids.empty() || std::ranges::count(end_ids_, ids.back()) == 0)) ids.push_back(*end);
}

}  // namespace weft::data
