#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace weft::jinja {
namespace {

using Kind = Value::Kind;
using Methods = std::map<std::string_view, Value (*)(const Call&)>;

const Text* text_if_given(const Value& argument) {
  return is_given(argument) ? &argument.text() : nullptr;
}

template <Ends Which>
Value stripped(const Call& call) {
  const auto [characters] = call.bind("chars");
  call.budget.spend_on_reading(call.subject.deep_size());
  call.budget.spend_on_rewriting(characters.deep_size());
  return strip(call.subject.text(), Which, text_if_given(characters));
}

template <Case Wanted>
Value in_case(const Call& call) {
  call.take_no_arguments();
  return change_case(call.subject.text(), Wanted, call.budget);
}

/// `startswith` and `endswith`, which take one string or several.
Value has_at_end(const Call& call) {
  const auto [wanted] = call.bind("affix");
  const std::string& text = call.subject.text().bytes();
  const List affixes = wanted.is(Kind::List) ? wanted.list() : List{wanted};
  return std::any_of(affixes.begin(), affixes.end(), [&](const Value& affix) {
    const std::string& bytes = affix.text().bytes();
    return call.name == "startswith" ? text.starts_with(bytes) : text.ends_with(bytes);
  });
}

List pieces_of(const Call& call, const Value& separator, const Value& most) {
  const std::vector<Text> pieces = split(call.subject.text(), text_if_given(separator),
                                         is_given(most) ? most.integer() : -1, call.budget);
  return {pieces.begin(), pieces.end()};
}

Text joined(const List& pieces, const Text& separator) {
  Text text;
  for (const Value& piece : pieces) {
    if (&piece != &pieces.front()) text.append(separator);
    text.append(piece.text());
  }
  return text;
}

Value split_method(const Call& call) {
  const auto [separator, most] = call.bind("sep", "maxsplit");
  return pieces_of(call, separator, most);
}

Value join_method(const Call& call) {
  return joined(items_of(call.bind("iterable")[0], call.budget), call.subject.text());
}

Value replace_method(const Call& call) {
  const auto [old, fresh, most] = call.bind("old", "new", "count");
  if (old.text().size() == 0) unsupported("'replace' with an empty string");
  return joined(pieces_of(call, old, most), fresh.text());
}

Value find_method(const Call& call) {
  const std::string_view text = call.subject.text().bytes();
  const std::size_t offset = find(text, call.bind("sub")[0].text().bytes(), call.budget);
  if (offset == std::string_view::npos) return -1;
  return count_characters(text.substr(0, offset), call.budget);
}

/// The argument that a field of `format` stands for: "{name}", "{0}", or "{}" for the `next` one.
const Value& field_of(const Call& call, std::string_view field, std::size_t& next) {
  if (field.find_first_of(":!.[") != std::string_view::npos) {
    unsupported("a field of 'format' that is more than a name or a number");
  }
  const List& given = call.arguments.positional;
  const auto index = field.empty() ? std::optional(next++) : ascii::parse<std::size_t>(field);
  if (index && *index < given.size()) return given[*index];
  const Value* named = call.arguments.named.find(field);
  if (!named) fault("gives 'format' no argument for one of its fields");
  return *named;
}

Value format_method(const Call& call) {
  const Text& pattern = call.subject.text();
  const std::string_view bytes = pattern.bytes();
  Text text;
  std::size_t start = 0;
  std::size_t next = 0;
  for (std::size_t brace = 0; (brace = bytes.find_first_of("{}", start)) != std::string::npos;) {
    call.budget.spend();
    const bool is_doubled = bytes.substr(brace + 1).starts_with(bytes[brace]);
    text.append(pattern.part(start, is_doubled ? brace + 1 : brace));
    start = brace + 2;
    if (is_doubled) continue;
    const std::size_t end = bytes.find('}', brace);
    if (end == brace || end == std::string::npos) fault("gives 'format' a brace without its pair");
    const std::string_view field = bytes.substr(brace + 1, end - brace - 1);
    text.append(to_text(field_of(call, field, next), call.budget));
    start = end + 1;
  }
  text.append(pattern.part(start, bytes.size()));
  return text;
}

Value get_method(const Call& call) {
  const auto [key, fallback] = call.bind("key", "default");
  Value found = item(call.subject, key, call.budget);
  if (found.is_defined()) return found;
  return fallback.is_defined() ? fallback : Value(nullptr);
}

/// `keys`, `values` and `items`.
Value entries(const Call& call) {
  call.take_no_arguments();
  List result;
  for (const auto& [key, value] : call.subject.dict().entries()) {
    if (call.name == "items") {
      result.emplace_back(List{key, value});
    } else {
      result.push_back(call.name == "keys" ? key : value);
    }
  }
  return result;
}

const Methods string_methods = {
    {"capitalize", in_case<Case::Capitalized>},
    {"endswith", has_at_end},
    {"find", find_method},
    {"format", format_method},
    {"join", join_method},
    {"lower", in_case<Case::Lower>},
    {"lstrip", stripped<Ends::Left>},
    {"replace", replace_method},
    {"rstrip", stripped<Ends::Right>},
    {"split", split_method},
    {"startswith", has_at_end},
    {"strip", stripped<Ends::Both>},
    {"title", in_case<Case::Title>},
    {"upper", in_case<Case::Upper>},
};

const Methods dict_methods = {
    {"get", get_method}, {"items", entries}, {"keys", entries}, {"values", entries}};

}  // namespace

Value call_method(const Call& call) {
  const Value& subject = call.subject;
  if (!is_given(subject)) fault("calls '", call.name, "' on ", subject.describe());
  const Methods& methods = subject.is(Kind::String) ? string_methods : dict_methods;
  const auto method = methods.find(call.name);
  if (method == methods.end() || !(subject.is(Kind::String) || subject.is(Kind::Dict))) {
    unsupported("the method '", call.name, "' of ", subject.describe());
  }
  return call.paid(method->second(call));
}

}  // namespace weft::jinja
