#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>

#include "base/ascii.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace weft::jinja {
namespace {

using Kind = Value::Kind;

Value method(const Call& call, std::string_view name, const Value& subject,
             const Arguments& arguments = {}) {
  return call_method({name, subject, arguments, call.budget});
}

/// The filters that are a string's method of the same name.
Value as_string_method(const Call& call) {
  const std::string_view name = call.name == "trim" ? "strip" : call.name;
  return method(call, name, to_text(call.subject, call.budget), call.arguments);
}

Value length(const Call& call) {
  call.take_no_arguments();
  const Value& subject = call.subject;
  if (subject.is(Kind::String)) return count_characters(subject.text().bytes(), call.budget);
  if (subject.is(Kind::Dict)) return subject.dict().entries().size();
  return subject.is_defined() ? subject.list().size() : 0;
}

Value or_default(const Call& call) {
  const auto [fallback, also_if_false] = call.bind("default_value", "boolean");
  if (also_if_false.is_true() ? call.subject.is_true() : call.subject.is_defined()) {
    return call.subject;
  }
  return fallback.is_defined() ? fallback : Text();
}

Value string(const Call& call) {
  call.take_no_arguments();
  return to_text(call.subject, call.budget);
}

Value integer(const Call& call) {
  constexpr double kBeyond = 0x1p63;
  const auto [fallback] = call.bind("default");
  const Value& subject = call.subject;
  if (subject.is_whole()) return subject.integer();
  if (subject.is(Kind::Real) && std::abs(subject.real()) < kBeyond) {
    return static_cast<std::int64_t>(subject.real());
  }
  if (subject.is(Kind::String)) {
    call.budget.spend_on_reading(subject.deep_size());
    std::string_view digits = ascii::trim(subject.text().bytes());
    const auto whole = ascii::parse<std::int64_t>(ascii::take_until(digits, '.'));
    if (whole && ascii::trim(digits, "0123456789").empty()) return *whole;
  }
  return fallback.is_defined() ? fallback : 0;
}

Value real(const Call& call) {
  const auto [fallback] = call.bind("default");
  const Value& subject = call.subject;
  if (subject.is_number()) return subject.real();
  if (subject.is(Kind::String)) {
    call.budget.spend_on_reading(subject.deep_size());
    std::istringstream digits{std::string(ascii::trim(subject.text().bytes()))};
    digits.imbue(std::locale::classic());
    if (double number = 0; digits >> number && digits.eof()) return number;
  }
  return fallback.is_defined() ? fallback : 0.0;
}

/// An indent is given as a text or as a number of spaces.
Text indent_of(const Value& width, Budget& budget) {
  return width.is(Kind::String) ? width.text() : apply("*", Text(" "), width, budget).text();
}

Value json(const Call& call) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      call.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.is_true(), .sort_keys = sort_keys.is_true()};
  if (is_given(indent)) {
    style.indent = indent_of(indent, call.budget);
    style.between_items = Text(",");
  }
  if (is_given(separators)) {
    style.between_items = item(separators, 0, call.budget).text();
    style.after_key = item(separators, 1, call.budget).text();
  }
  return to_json(call.subject, style, call.budget);
}

Value indent(const Call& call) {
  const auto [width, first, blank] = call.bind("width", "first", "blank");
  const Text margin = indent_of(width.is_defined() ? width : 4, call.budget);
  const Text line_end("\n");
  const std::vector<Text> lines = split(call.subject.text(), &line_end, -1, call.budget);
  Text text;
  for (const Text& line : lines) {
    const bool is_first = &line == &lines.front();
    if (!is_first) text.append(line_end);
    if (is_first ? first.is_true() : blank.is_true() || line.size() > 0) text.append(margin);
    text.append(line);
  }
  return text;
}

Value list(const Call& call) {
  call.take_no_arguments();
  return items_of(call.subject, call.budget);
}

/// `first` and `last`.
Value end_item(const Call& call) {
  return item(list(call), call.name == "first" ? 0 : -1, call.budget);
}

Value reverse(const Call& call) {
  const Value sequence = call.subject.is(Kind::String) ? call.subject : list(call);
  return slice(sequence, nullptr, nullptr, -1, call.budget);
}

Value pairs(const Call& call) {
  return call.subject.is_defined() ? method(call, "items", call.subject, call.arguments) : List();
}

/// The item that a path such as "function.name" leads to. Without a path it is `value` itself.
Value attribute(Value value, const Value& path, Budget& budget) {
  if (!is_given(path)) return value;
  if (!path.is(Kind::String)) return item(value, path, budget);
  for (std::string_view rest = path.text().bytes(); !rest.empty();) {
    const std::string_view part = ascii::take_until(rest, '.');
    budget.spend_on_reading(part.size());
    const auto index = ascii::parse<std::int64_t>(part);
    value = item(value, index ? Value(*index) : Text(part), budget);
  }
  return value;
}

Value join(const Call& call) {
  const auto [separator, path] = call.bind("d", "attribute");
  List pieces;
  for (const Value& each : items_of(call.subject, call.budget)) {
    pieces.emplace_back(to_text(attribute(each, path, call.budget), call.budget));
  }
  return method(call, "join", to_text(separator, call.budget), {.positional = {std::move(pieces)}});
}

/// Calls the filter or the test that the argument at `place` names, with the arguments after it.
template <class Result>
Result forward(Result (*callee)(const Call&), const Call& call, std::size_t place,
               const Value& subject) {
  const List& given = call.arguments.positional;
  if (given.size() <= place) fault("gives '", call.name, "' too few arguments");
  call.budget.spend(given.size() * sizeof(Value) + given[place].deep_size());
  const std::string& name = given[place].text().bytes();
  if (name == call.name) unsupported("'", name, "' within '", name, "'");
  const Arguments rest{{given.begin() + place + 1, given.end()}, call.arguments.named};
  return callee({name, subject, rest, call.budget});
}

/// `select`, `reject`, `selectattr` and `rejectattr`.
Value select(const Call& call) {
  const List& given = call.arguments.positional;
  const std::size_t test_place = call.name.ends_with("attr") ? 1 : 0;
  const Value path = test_place == 1 && !given.empty() ? given[0] : Value();
  List kept;
  if (!call.subject.is_true()) return kept;
  for (const Value& each : items_of(call.subject, call.budget)) {
    const Value tested = attribute(each, path, call.budget);
    const bool passes = given.size() == test_place ? tested.is_true()
                                                   : forward(call_test, call, test_place, tested);
    if (passes == call.name.starts_with("select")) kept.push_back(each);
  }
  return kept;
}

Value map(const Call& call) {
  List results;
  if (!call.subject.is_true()) return results;
  for (const Value& each : items_of(call.subject, call.budget)) {
    if (call.arguments.positional.empty()) {
      const auto [path, fallback] = call.bind("attribute", "default");
      const Value found = attribute(each, path, call.budget);
      results.push_back(found.is_defined() || !is_given(fallback) ? found : fallback);
    } else {
      results.push_back(forward(call_filter, call, 0, each));
    }
  }
  return results;
}

Value sorted(const List& items, const Value& path, bool keeps_case, bool descends, Budget& budget) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& each : items) {
    const Value key = attribute(each, path, budget);
    const bool folds = !keeps_case && key.is(Kind::String);
    keyed.emplace_back(folds ? change_case(key.text(), Case::Lower, budget) : key, each);
  }
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    return apply(descends ? ">" : "<", a.first, b.first, budget).is_true();
  });
  List result;
  for (const auto& entry : keyed) result.push_back(entry.second);
  return result;
}

Value sort(const Call& call) {
  const auto [descends, keeps_case, path] = call.bind("reverse", "case_sensitive", "attribute");
  return sorted(items_of(call.subject, call.budget), path, keeps_case.is_true(), descends.is_true(),
                call.budget);
}

Value sort_dict(const Call& call) {
  const auto [keeps_case, by, descends] = call.bind("case_sensitive", "by", "reverse");
  return sorted(method(call, "items", call.subject).list(), by == Text("value") ? 1 : 0,
                keeps_case.is_true(), descends.is_true(), call.budget);
}

const std::map<std::string_view, Value (*)(const Call&)> filters = {
    {"capitalize", as_string_method},
    {"count", length},
    {"d", or_default},
    {"default", or_default},
    {"dictsort", sort_dict},
    {"first", end_item},
    {"float", real},
    {"indent", indent},
    {"int", integer},
    {"items", pairs},
    {"join", join},
    {"last", end_item},
    {"length", length},
    {"list", list},
    {"lower", as_string_method},
    {"map", map},
    {"reject", select},
    {"rejectattr", select},
    {"replace", as_string_method},
    {"reverse", reverse},
    {"safe", string},
    {"select", select},
    {"selectattr", select},
    {"sort", sort},
    {"string", string},
    {"title", as_string_method},
    {"tojson", json},
    {"trim", as_string_method},
    {"upper", as_string_method},
};

}  // namespace

Value call_filter(const Call& call) {
  const auto filter = filters.find(call.name);
  if (filter == filters.end()) unsupported("the filter '", call.name, "'");
  return call.paid(filter->second(call));
}

}  // namespace weft::jinja
