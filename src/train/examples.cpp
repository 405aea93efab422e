#include "train/examples.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/ascii.h"
#include "text/definition.h"

namespace weft::train {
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

}  // namespace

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
      prompting_{.now = now},
      whole_{.add_generation_prompt = false, .now = now},
      context_(context) {}

std::vector<Example> ExampleEncoder::encode(const Record& record) const {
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

/// A token that spans the seam is a target.
Example ExampleEncoder::completion(std::string_view prompt, std::string_view reply) const {
  Ids ids = tokenizer_.encode_prompt(concat(prompt, reply));
  const std::size_t start = shared_prefix(tokenizer_.encode_prompt(prompt), ids);
  close(ids);
  return with_targets_from(std::move(ids), start);
}

std::vector<Example> ExampleEncoder::conversation(const Record& record) const {
  // Each reply is rendered with all before it, so going on to the end would take quadratic time.
  std::vector<Example> turns;
  for (const std::size_t reply : record.replies) {
    const Example& turn =
        turns.emplace_back(last_reply(std::span(record.messages).first(reply + 1)));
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
Example ExampleEncoder::last_reply(std::span<const Message> messages) const {
  Ids ids = template_->encode(messages, whole_);
  const std::size_t start = start_of_reply(messages, ids);
  if (start == ids.size()) return {};  // The template leaves the reply out.
  const auto end = std::find_first_of(ids.begin() + static_cast<std::ptrdiff_t>(start), ids.end(),
                                      end_ids_.begin(), end_ids_.end());
  if (end != ids.end()) ids.erase(end + 1, ids.end());
  close(ids);
  return with_targets_from(std::move(ids), start);
}

/// A reply starts where the prompt for it ends. But a template may lay the prompt out otherwise
/// than the finished turn. The reply then starts at the first token that depends on it.
std::size_t ExampleEncoder::start_of_reply(std::span<const Message> messages,
                                           const Ids& ids) const {
  if (const auto before = messages.first(messages.size() - 1); !before.empty()) {
    const Ids prompt = template_->encode(before, prompting_);
    if (shared_prefix(prompt, ids) == prompt.size()) return prompt.size();
  }
  std::vector<Message> probe(messages.begin(), messages.end());
  std::size_t start = ids.size();
  for (const char* other : {"a", "s"}) {
    probe.back().content = other;
    start = std::min(start, shared_prefix(template_->encode(probe, whole_), ids));
  }
  return start;
}

/// Without a token that ends it, a model would not learn to stop.
void ExampleEncoder::close(Ids& ids) const {
  const std::optional<std::int32_t> end = tokenizer_.end_of_text();
  if (end && (ids.empty() || std::ranges::count(end_ids_, ids.back()) == 0)) ids.push_back(*end);
}

}  // namespace weft::train
