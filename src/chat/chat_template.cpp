#include <weft/chat.h>

#include <algorithm>
#include <mutex>

#include "base/ascii.h"
#include "base/fail.h"
#include "chat/expectation.h"
#include "chat/history.h"
#include "chat/rendered_text.h"
#include "formats/json.h"
#include "text/definition.h"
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

/// About how many bytes the template is given. Throws if that is too many.
std::size_t input_size(std::span<const Message> messages, const RenderOptions& options) {
  const std::string& variables = options.variables;
  constexpr std::size_t kBytesPerMessage = 256;
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    bytes +=
        kBytesPerMessage + message.role.size() + message.content.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls)
      bytes += kBytesPerMessage + call.arguments.size();
  }
  for (const std::string& fields : options.message_fields) bytes += fields.size();
  for (const Tool& tool : options.tools) {
    bytes += kBytesPerMessage + tool.description.size() + tool.parameters.size();
  }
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

/// Templates have two names for the switch. One that takes an effort has no switch.
void set_reasoning(const RenderOptions& options, jinja::Variables& variables) {
  if (options.think) variables["enable_thinking"] = variables["thinking"] = *options.think;
  if (options.think == false) variables["reasoning_effort"] = Text("low");
  if (!options.reasoning_effort.empty()) {
    variables["reasoning_effort"] = Text(options.reasoning_effort, Origin::Content);
  }
}

/// Where a reply begins, after a prompt that may have opened or closed the reasoning itself.
chat::Opening opening_after(const Text& prompt, const chat::ReasoningFormat& format) {
  const std::string_view text = prompt.bytes();
  const auto ends_with = [&](std::string_view marker) {
    const std::size_t last = text.find_last_not_of(" \n");
    return text.substr(0, last + 1).ends_with(ascii::trim(marker)) &&
           prompt.origin(last) == Origin::Template;
  };
  if (format.open.empty() || (format.answer.empty() && ends_with(format.close))) {
    return chat::Opening::Answer;
  }
  return ends_with(format.open) ? chat::Opening::WithinReasoning : chat::Opening::Free;
}

}  // namespace

struct ChatTemplate::State {
  State(Tokenizer given, std::string_view source)
      : tokenizer(std::move(given)),
        program(source),
        reasoning(chat::reasoning_format_of(source)),
        markers(chat::plain_markers(tokenizer, source)) {
    const auto& named = tokenizer.definition().named_templates;
    if (source == tokenizer.chat_template() && named.contains("tool_use")) {
      tool_source = named.at("tool_use");
    }
  }

  /// The template for chats with tools, and what it can do.
  struct ForTools {
    std::optional<jinja::Template> program;  ///< If it is not the usual one.
    chat::ToolSupport support;
  };

  const ForTools& for_tools() const {
    const std::lock_guard lock(mutex);
    if (probed) return *probed;
    ForTools found;
    if (!tool_source.empty()) found.program.emplace(tool_source);
    found.support = chat::probe_tool_support(
        [&](std::span<const Message> messages, const RenderOptions& options) {
          return run(found.program ? *found.program : program, messages, options, {}).bytes();
        });
    return probed.emplace(std::move(found));
  }

  [[nodiscard]] Text render(std::span<const Message> messages, const RenderOptions& options) const {
    require(!messages.empty(), "There are no messages to render; give at least one.");
    if (!chat::involves_tools(messages, options)) return run(program, messages, options, {});
    const ForTools& own = for_tools();
    return run(own.program && !options.tools.empty() ? *own.program : program, messages, options,
               own.support);
  }

  [[nodiscard]] Text run(const jinja::Template& chosen, std::span<const Message> messages,
                         const RenderOptions& options, const chat::ToolSupport& support) const {
    const std::size_t input = input_size(messages, options);
    jinja::Variables variables{{"tools", nullptr}, {"documents", nullptr}};
    for (const auto& [name, text] : tokenizer.named_tokens()) variables[name] = Text(text);
    set_reasoning(options, variables);
    if (!options.tools.empty() && support.lists_tools) {
      variables["tools"] =
          jinja::Value::from_json(chat::tools_json(options.tools), Origin::Content);
    }
    if (!options.variables.empty()) {
      const Json given = Json::parse(options.variables, "the template's variables");
      for (const Json& member : given.members()) {
        variables[member.key()] = jinja::Value::from_json(member, Origin::Content);
      }
    }
    variables["messages"] = chat::history_for(messages, options, support);
    variables["add_generation_prompt"] = options.add_generation_prompt;
    Text text = chosen.render(std::move(variables), options.now.value_or(std::time(nullptr)));
    check_growth(input, text.size());
    return text;
  }

  /// The chat up to the end of the last message's content, without what would close that.
  [[nodiscard]] Text render_unfinished(std::span<const Message> messages,
                                       RenderOptions options) const {
    // A mark shows where the content ends, and keeps a template from trimming it.
    constexpr std::string_view kMark = "\uE000end\uE000";
    std::vector<Message> marked(messages.begin(), messages.end());
    marked.back().content += kMark;
    options.add_generation_prompt = false;
    const Text text = render(marked, options);
    const std::size_t end = text.bytes().rfind(kMark);
    require(end != std::string::npos, "The chat template leaves the last message out, so it ",
            "cannot be continued; end with a message of the user.");
    return text.part(0, end);
  }

  Tokenizer tokenizer;
  jinja::Template program;
  const chat::ReasoningFormat& reasoning;
  std::vector<std::string> markers;
  std::string tool_source;
  mutable std::mutex mutex;
  mutable std::optional<ForTools> probed;
};

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer)
    : ChatTemplate(tokenizer, own_template(tokenizer)) {}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, std::string_view source)
    : state_(std::make_shared<State>(tokenizer, source)) {}

std::string ChatTemplate::render(std::span<const Message> messages,
                                 const RenderOptions& options) const {
  return state_->render(messages, options).bytes();
}

std::vector<std::int32_t> ChatTemplate::encode(std::span<const Message> messages,
                                               const RenderOptions& options) const {
  return ids_of(state_->render(messages, options));
}

std::vector<std::int32_t> ChatTemplate::ids_of(const Text& text) const {
  return chat::encode(tokenizer(), text, state_->markers);
}

ChatPrompt ChatTemplate::prompt(std::span<const Message> messages, const RenderOptions& options,
                                const ReplyOptions& reply) const {
  std::string begun;
  if (!messages.empty() && messages.back().role == "assistant" &&
      messages.back().tool_calls.empty()) {
    begun = messages.back().content;
    if (begun.empty()) messages = messages.first(messages.size() - 1);
  }
  const Text text = begun.empty() ? state_->render(messages, options)
                                  : state_->render_unfinished(messages, options);
  chat::Expectation expected{
      .reasoning = &state_->reasoning,
      .opening =
          begun.empty() ? opening_after(text, state_->reasoning) : chat::Opening::WithinAnswer,
      .format = options.tools.empty() ? nullptr : state_->for_tools().support.format,
      .tools = chat::callable_tools(options.tools, reply),
      .reply = reply,
      .has_added_space = begun.empty() && tokenizer().definition().decoding.strip_space};
  std::optional<Grammar> grammar = chat::grammar_of(expected, begun);
  return {ids_of(text), std::move(grammar), ReplyReader(std::move(expected))};
}

Text ChatTemplate::lay_out(std::span<const Message> messages, const RenderOptions& options) const {
  return state_->render(messages, options);
}

const Tokenizer& ChatTemplate::tokenizer() const { return state_->tokenizer; }

}  // namespace weft
