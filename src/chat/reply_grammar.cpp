#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "chat/calls.h"
#include "chat/expectation.h"
#include "grammar/schema.h"

namespace weft::chat {
namespace {

using grammar::Expr, grammar::kAnything, grammar::kEmpty, grammar::kNothing;

constexpr std::size_t kMostTools = 512;
constexpr std::size_t kLongestName = 128;

class Builder {
 public:
  explicit Builder(const Expectation& expected)
      : expected_(expected), reasoning_(*expected.reasoning) {}

  grammar::Language build(std::string_view begun) && {
    const Expr calls = expected_.tools.empty() ? kNothing : all_calls();
    const bool must_call = expected_.format && expected_.reply.tool_choice == ToolChoice::Required;
    const Expr answer = must_call ? kNothing : this->answer(calls);
    Expr reply = kNothing;
    if (expected_.opening == Opening::WithinAnswer) {
      reply = out_.after(answer, begun);
      require(reply != kNothing, "The last message cannot begin a reply that fits the schema and ",
              "the choice of tools; correct it or leave it out.");
    } else {
      reply =
          with_reasoning(out_.either({out_.sequence({marker(reasoning_.answer), answer}), calls}));
    }
    language_.start = reply;
    return std::move(language_);
  }

 private:
  Expr marker(std::string_view text) {
    if (!text.empty()) language_.markers.emplace_back(text);
    return out_.literal(text);
  }

  Expr gap() { return out_.repeat(out_.one_of(" \n"), 0, 2); }

  Expr not_beginning_with(std::string_view text) {
    return out_.other_than(out_.sequence(
        {out_.repeat(out_.one_of(" \t\r\n")), out_.literal(ascii::trim(text)), kAnything}));
  }

  Expr with_reasoning(Expr rest) {
    const Expr spaced = reasoning_.answer.empty() ? out_.sequence({gap(), rest}) : rest;
    if (expected_.opening == Opening::Answer) return spaced;
    const Expr thought =
        out_.sequence({out_.without(reasoning_.close), marker(reasoning_.close), spaced});
    if (expected_.opening == Opening::WithinReasoning) return thought;
    return out_.either({out_.sequence({gap(), marker(reasoning_.open), thought}), spaced});
  }

  /// Text or JSON, and any calls after it.
  Expr answer(Expr calls) {
    if (const std::string& schema = expected_.reply.json_schema; !schema.empty()) {
      const Expr values = values_of(out_, grammar::parse_schema(schema, "the schema"));
      return out_.sequence({out_.optional(out_.literal(" ")), values});
    }
    // The reader would take a text with one of these markers for something else.
    std::vector<Expr> conditions;
    if (expected_.opening == Opening::Free)
      conditions.push_back(not_beginning_with(reasoning_.open));
    if (!reasoning_.answer.empty()) {
      for (const std::string_view text : reasoning_.ignored)
        conditions.push_back(out_.without(text));
    }
    const bool leads = expected_.calls_lead();
    for (const ToolFormat::Form& form : expected_.format->forms) {
      conditions.push_back(leads ? not_beginning_with(form.opening) : out_.without(form.opening));
    }
    return out_.sequence({out_.both(conditions), leads ? kEmpty : out_.optional(calls)});
  }

  Expr arguments_of(const Tool& tool) {
    try {
      return values_of(out_, parameters_of(tool),
                       {expected_.format->notation, tool.strict, /*is_for_tool=*/true});
    } catch (const Error& error) {
      fail(error.kind(), "In the tool ", tool.name, ": ", error.what());
    }
  }

  Expr all_calls() {
    const ToolFormat& format = *expected_.format;
    std::ignore = marker(format.notation.quote);
    const Expr symbol = out_.either(
        {out_.byte_range('0', '9'), out_.byte_range('A', 'Z'), out_.byte_range('a', 'z')});
    const Expr id = out_.sequence(
        {out_.literal(kBeforeId), out_.repeat(symbol, kIdLength, kIdLength), out_.literal("\"")});
    const Expr end = out_.sequence(
        {format.has_ids ? out_.optional(id) : kEmpty, marker(format.after_arguments)});
    const Expr open =
        format.list_open.empty()
            ? kEmpty
            : out_.sequence({out_.optional(out_.literal(" ")), marker(format.list_open)});
    std::vector<Expr> arguments;
    arguments.reserve(expected_.tools.size());
    for (const Tool& tool : expected_.tools) arguments.push_back(arguments_of(tool));

    std::vector<Expr> lists;
    for (const ToolFormat::Form& form : format.forms) {
      const Expr after_name = marker(form.after_name);
      std::vector<Expr> choices;
      choices.reserve(arguments.size());
      for (const Tool& tool : expected_.tools) {
        choices.push_back(
            out_.sequence({out_.literal(tool.name), after_name, arguments[choices.size()]}));
      }
      const Expr call = out_.sequence({marker(format.before_name), out_.either(choices), end});
      const bool repeats = expected_.reply.parallel_calls && !format.separator.empty();
      const Expr more =
          repeats ? out_.repeat(out_.sequence({marker(format.separator), call})) : kEmpty;
      lists.push_back(
          out_.sequence({marker(form.opening), open, call, more, marker(format.list_close)}));
    }
    return out_.either(lists);
  }

  const Expectation& expected_;
  const ReasoningFormat& reasoning_;
  grammar::Language language_;
  grammar::Expressions& out_ = language_.expressions;
};

}  // namespace

std::vector<Tool> callable_tools(std::span<const Tool> tools, const ReplyOptions& reply) {
  require(tools.size() <= kMostTools, "A chat may have ", kMostTools, " tools, not ", tools.size(),
          '.');
  const auto is_plain = [](char c) {
    return ascii::is_letter_or_digit(c) ||
           std::string_view("_-.:/").find(c) != std::string_view::npos;
  };
  std::set<std::string_view> names;
  std::vector<Tool> callable;
  for (const Tool& tool : tools) {
    const std::string& name = tool.name;
    require(!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_plain),
            "A tool's name has up to ", kLongestName,
            " letters, digits and any of _-.:/, unlike \"", name.substr(0, kLongestName), "\".");
    require(names.insert(name).second, "Two tools have the name ", name, "; rename one.");
    const bool is_chosen = reply.tool.empty() || reply.tool == name;
    if (is_chosen && reply.tool_choice != ToolChoice::None) callable.push_back(tool);
  }
  require(reply.tool.empty() || names.contains(reply.tool), "The chosen tool, ",
          reply.tool.substr(0, kLongestName), ", is not among the tools; add it.");
  require(reply.tool_choice != ToolChoice::Required || !tools.empty(),
          "A call is required, but there are no tools; give some.");
  return callable;
}

std::optional<Grammar> grammar_of(const Expectation& expected, std::string_view begun) {
  if (!expected.format && expected.reply.json_schema.empty()) return std::nullopt;
  return Grammar(Builder(expected).build(begun));
}

}  // namespace weft::chat
