#include "chat/calls.h"

#include <algorithm>
#include <random>

#include "base/ascii.h"
#include "base/fail.h"
#include "grammar/schema.h"

namespace weft::chat {
namespace {

using grammar::Notation;

constexpr std::string_view kSpaces = " \t\r\n";
constexpr int kDeepestValue = 100;

/// Reads a text from left to right. Whatever does not fit throws an `Error`.
class Scanner {
 public:
  Scanner(std::string_view text, const Notation& notation) : rest_(text), notation_(notation) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  /// Takes `marker` if it comes next, whatever white space either has.
  bool take(std::string_view marker) {
    std::string_view rest = rest_;
    for (const char c : marker) {
      if (kSpaces.find(c) != std::string_view::npos) continue;
      rest.remove_prefix(std::min(rest.find_first_not_of(kSpaces), rest.size()));
      if (!rest.starts_with(c)) return false;
      rest.remove_prefix(1);
    }
    rest_ = rest;
    return true;
  }

  void expect(std::string_view marker) { require(take(marker), "A call lacks ", marker); }

  /// The text before `end`, which is taken too.
  std::string_view until(std::string_view end) {
    const std::size_t size = rest_.find(end);
    require(size != std::string_view::npos, "A call lacks ", end);
    const std::string_view text = cut(size);
    rest_.remove_prefix(end.size());
    return text;
  }

  /// The text before the first of `ends`, or all of it.
  std::string_view word(std::string_view ends) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
    return cut(rest_.find_first_of(ends));
  }

  Json value(int depth = 0) {
    require(depth < kDeepestValue, "A call nests too deeply");
    if (!notation_.quote.empty() && take(notation_.quote)) return until(notation_.quote);
    if (take("\"")) return string();
    if (take("[")) {
      Json items = Json::array();
      each(",", "]", [&] { items.push(value(depth + 1)); });
      return items;
    }
    if (take("{")) {
      Json members = Json::object();
      each(",", "}", [&] {
        const bool is_quoted = take("\"");
        const auto key = is_quoted ? string().as<std::string>() : std::string(word(":"));
        expect(":");
        members.set(key, value(depth + 1));
      });
      return members;
    }
    const std::string_view text = word(",]})< \t\r\n");
    if (text == "True" || text == "False") return text == "True";
    return text == "None" ? Json() : Json::parse(text, "a call");
  }

  /// Calls `read` for each item of a list, up to its `close`.
  void each(std::string_view separator, std::string_view close, const auto& read) {
    for (bool is_first = true; !take(close); is_first = false) {
      if (!is_first) expect(separator);
      read();
    }
  }

 private:
  std::string_view cut(std::size_t size) {
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
    return text;
  }

  /// What follows an opening quote.
  Json string() {
    std::size_t size = 0;
    while (size < rest_.size() && rest_[size] != '"') size += rest_[size] == '\\' ? 2 : 1;
    return Json::parse(concat('"', cut(size + 1)), "a call");
  }

  std::string_view rest_;
  const Notation& notation_;
};

/// Without quotes, 12 may be a number or a string. It is a string unless the tool's schema takes
/// that other value there.
Json bare_value(std::string_view key, std::string_view text, const Tool& tool) {
  const Notation json;
  Scanner scanner(text, json);
  Json value;
  try {
    value = scanner.value();
  } catch (const Error&) {
    return text;
  }
  if (value.is_string() || !ascii::trim(scanner.rest()).empty()) return text;
  grammar::Expressions out;
  const grammar::Expr all =
      values_of(out, parameters_of(tool), {.is_strict = false, .is_for_tool = true});
  const grammar::Expr rest = out.after(all, concat('{', Json(key).dump(), ':', value.dump()));
  const bool fits = out.after(rest, ",") != grammar::kNothing || out.matches(rest, "}");
  return fits ? value : text;
}

std::string read_arguments(Scanner& scanner, const Notation& notation, const Tool& tool) {
  if (!notation.arguments) {
    const std::string_view text = scanner.rest();
    require(scanner.value().is_object(), "A call's arguments are no object");
    return std::string(ascii::trim(text.substr(0, text.size() - scanner.rest().size())));
  }
  const Notation::Layout& layout = *notation.arguments;
  Json arguments = Json::object();
  scanner.expect(layout.open);
  scanner.each(layout.separator, layout.close, [&] {
    scanner.expect(layout.before_key);
    const std::string_view key = ascii::trim(scanner.until(layout.after_key));
    arguments.set(key, notation.has_bare_strings
                           ? bare_value(key, scanner.until(layout.after_value), tool)
                           : scanner.value());
  });
  return spaced(arguments);
}

ToolCall read_call(Scanner& scanner, const ToolFormat& format, const ToolFormat::Form& form,
                   std::span<const Tool> tools) {
  scanner.expect(format.before_name);
  const std::string_view name = scanner.word("\"<>[{( \n");
  const auto tool = std::ranges::find(tools, name, &Tool::name);
  require(tool != tools.end(), "A call names no tool");
  scanner.expect(form.after_name);
  ToolCall call{random_id("call_"), tool->name, read_arguments(scanner, format.notation, *tool)};
  if (format.has_ids && scanner.take(kBeforeId)) scanner.until("\"");
  scanner.expect(format.after_arguments);
  return call;
}

std::string written(const Json& value, bool is_python) {
  if (is_python && value.is_null()) return "None";
  if (is_python && value.kind() == Json::Kind::Bool) return value.as<bool>() ? "True" : "False";
  if (!value.is_array() && !value.is_object()) return value.dump();
  std::string text;
  for (const Json& child : value.is_array() ? value.items() : value.members()) {
    text +=
        concat(text.empty() ? "" : ", ", value.is_array() ? "" : Json(child.key()).dump() + ": ",
               written(child, is_python));
  }
  return value.is_array() ? concat('[', text, ']') : concat('{', text, '}');
}

std::string written_arguments(const Json& arguments, const Notation& notation) {
  if (!notation.arguments) return spaced(arguments);
  const Notation::Layout& layout = *notation.arguments;
  std::string text;
  for (const Json& member : arguments.members()) {
    text += concat(text.empty() ? "" : layout.separator, layout.before_key, member.key(),
                   layout.after_key, written(member, true), layout.after_value);
  }
  return concat(layout.open, text, layout.close);
}

}  // namespace

std::vector<ToolCall> take_calls(std::string_view& text, const ToolFormat& format,
                                 std::span<const Tool> tools) {
  Scanner scanner(text, format.notation);
  const auto form = std::ranges::find_if(
      format.forms, [&](const ToolFormat::Form& own) { return scanner.take(own.opening); });
  std::vector<ToolCall> calls;
  if (form == format.forms.end() || !scanner.take(format.list_open)) return calls;
  do {
    try {
      calls.push_back(read_call(scanner, format, *form, tools));
    } catch (const Error&) {
      return calls;
    }
    text = scanner.rest();
  } while (!format.separator.empty() && scanner.take(format.separator));
  if (scanner.take(format.list_close)) text = scanner.rest();
  return calls;
}

jinja::Text write_calls(std::span<const ToolCall> calls, const ToolFormat& format) {
  const ToolFormat::Form& form = format.forms.front();
  jinja::Text text(concat(form.opening, format.list_open));
  for (const ToolCall& call : calls) {
    if (&call != calls.data()) text.append(format.separator);
    text.append(format.before_name);
    text.append(call.name, jinja::Origin::Content);
    text.append(form.after_name);
    text.append(written_arguments(arguments_of(call), format.notation), jinja::Origin::Content);
    text.append(format.after_arguments);
  }
  text.append(format.list_close);
  return text;
}

std::string spaced(const Json& value) { return written(value, false); }

Json arguments_of(const ToolCall& call) {
  if (ascii::trim(call.arguments).empty()) return Json::object();
  Json arguments = Json::parse(call.arguments, concat("the arguments of a call of ", call.name));
  if (!arguments.is_object()) arguments.reject("a JSON object");
  return arguments;
}

Json parameters_of(const Tool& tool) {
  if (tool.parameters.empty()) {
    return Json::object({{"type", "object"}, {"properties", Json::object()}});
  }
  Json schema = grammar::parse_schema(tool.parameters, concat("the parameters of ", tool.name));
  if (!schema.is_object()) schema.reject("a JSON object");
  return schema;
}

std::string random_id(std::string_view prefix) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::random_device source;
  std::string id(prefix);
  for (int word = 0; word < 3; ++word) {
    const unsigned bits = source();
    for (unsigned shift = 0; shift < 32; shift += 4) id += kHexDigits[(bits >> shift) % 16];
  }
  return id;
}

}  // namespace weft::chat
