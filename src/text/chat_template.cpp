#include "text/chat_template.h"

#include <weft/chat.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/json.h"
#include "text/jinja/bounds.h"
#include "text/jinja/template.h"

namespace weft {
namespace {

using jinja::Origin;
using jinja::Text;

const std::string& own_template(const Tokenizer& tokenizer) {
  require(!tokenizer.chat_template().empty(),
          "The tokenizer came without a chat template; give one, or use a model tuned for chat.");
  return tokenizer.chat_template();
}

/// A role counts as the template's own text, since some templates build a token from it, as in
/// '<|' + role + '|>'. So it must not be able to spell one alone.
Text role_of(const Message& message) {
  const auto is_plain = [](char c) { return ascii::is_letter_or_digit(c) || c == '_' || c == '-'; };
  require(!message.role.empty() && std::all_of(message.role.begin(), message.role.end(), is_plain),
          "A role must be one word, such as \"user\", not \"", message.role, "\".");
  return Text(message.role);
}

jinja::List list_of(std::span<const Message> messages, std::span<const std::string> fields) {
  jinja::List list;
  for (const Message& message : messages) {
    jinja::Dict entries;
    entries.set("role", role_of(message));
    entries.set("content", Text(message.content, Origin::Content));
    if (list.size() < fields.size() && !fields[list.size()].empty()) {
      const Json given = Json::parse(fields[list.size()], "the fields of a message");
      for (const Json& member : given.members()) {
        require(member.key() != "role" && member.key() != "content", "The fields of a message ",
                "have \"", member.key(), "\"; give that in the message itself.");
        entries.set(Text(member.key(), Origin::Content),
                    jinja::Value::from_json(member, Origin::Content));
      }
    }
    list.emplace_back(std::move(entries));
  }
  return list;
}

/// About how many bytes the template is given. Throws if that is too many.
std::size_t input_size(std::span<const Message> messages, const RenderOptions& options) {
  const std::string& variables = options.variables;
  constexpr std::size_t kBytesPerMessage = 256;
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    bytes += kBytesPerMessage + message.role.size() + message.content.size();
  }
  for (const std::string& fields : options.message_fields) bytes += fields.size();
  require(bytes <= jinja::kLongestChat, "The messages take ", bytes_text(bytes),
          ", and a chat holds at most ", bytes_text(jinja::kLongestChat), "; shorten them.");
  require(variables.size() <= jinja::kLongestVariables, "The template's variables take ",
          bytes_text(variables.size()), ", and the limit is ", bytes_text(jinja::kLongestVariables),
          "; shorten them.");
  return bytes + variables.size();
}

/// The text goes on to a tokenizer, whose work must stay in proportion to what the user gave.
void check_growth(std::size_t input, std::size_t output) {
  if (output <= jinja::kMostOwnText + jinja::kMostGrowth * input) return;
  fail(ErrorKind::InvalidFile, "The chat template writes ", bytes_text(output),
       ", and the limit is ", bytes_text(jinja::kMostOwnText), " and ", jinja::kMostGrowth,
       " times the messages; correct the template.");
}

}  // namespace

std::vector<TextRange> text::written_by_template(const Text& text) {
  std::vector<TextRange> ranges;
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    if (text.origin(offset) != Origin::Template) continue;
    if (ranges.empty() || ranges.back().end != offset) ranges.push_back({offset, offset});
    ++ranges.back().end;
  }
  return ranges;
}

struct ChatTemplate::State {
  [[nodiscard]] Text render(std::span<const Message> messages, const RenderOptions& options) const {
    require(!messages.empty(), "There are no messages to render; give at least one.");
    const std::size_t input = input_size(messages, options);
    jinja::Variables variables{{"tools", nullptr}, {"documents", nullptr}};
    for (const auto& [name, text] : tokenizer.named_tokens()) variables[name] = Text(text);
    if (!options.variables.empty()) {
      const Json given = Json::parse(options.variables, "the template's variables");
      for (const Json& member : given.members()) {
        variables[member.key()] = jinja::Value::from_json(member, Origin::Content);
      }
    }
    variables["messages"] = list_of(messages, options.message_fields);
    variables["add_generation_prompt"] = options.add_generation_prompt;
    Text text = program.render(std::move(variables), options.now.value_or(std::time(nullptr)));
    check_growth(input, text.size());
    return text;
  }

  Tokenizer tokenizer;
  jinja::Template program;
};

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer)
    : ChatTemplate(tokenizer, own_template(tokenizer)) {}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, std::string_view source)
    : state_(std::make_shared<State>(State{tokenizer, jinja::Template(source)})) {}

std::string ChatTemplate::render(std::span<const Message> messages,
                                 const RenderOptions& options) const {
  return state_->render(messages, options).bytes();
}

std::vector<std::int32_t> ChatTemplate::encode(std::span<const Message> messages,
                                               const RenderOptions& options) const {
  const Text text = state_->render(messages, options);
  return tokenizer().encode(text.bytes(), text::written_by_template(text));
}

Text ChatTemplate::lay_out(std::span<const Message> messages, const RenderOptions& options) const {
  return state_->render(messages, options);
}

const Tokenizer& ChatTemplate::tokenizer() const { return state_->tokenizer; }

}  // namespace weft
