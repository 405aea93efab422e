#include <map>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace weft::jinja {
namespace {

using Kind = Value::Kind;

bool is_iterable(const Value& value) {
  return value.is(Kind::String) || value.is(Kind::List) || value.is(Kind::Dict) ||
         !value.is_defined();
}

const std::map<std::string_view, bool (*)(const Value&)> properties = {
    {"boolean", [](const Value& x) { return x.is(Kind::Bool); }},
    {"defined", [](const Value& x) { return x.is_defined(); }},
    {"even", [](const Value& x) { return x.integer() % 2 == 0; }},
    {"false", [](const Value& x) { return x.is(Kind::Bool) && !x.is_true(); }},
    {"float", [](const Value& x) { return x.is(Kind::Real); }},
    {"integer", [](const Value& x) { return x.is(Kind::Integer); }},
    {"iterable", is_iterable},
    {"mapping", [](const Value& x) { return x.is(Kind::Dict); }},
    {"none", [](const Value& x) { return x.is(Kind::None); }},
    {"number", [](const Value& x) { return x.is_number(); }},
    {"odd", [](const Value& x) { return x.integer() % 2 != 0; }},
    {"sequence", is_iterable},
    {"string", [](const Value& x) { return x.is(Kind::String); }},
    {"true", [](const Value& x) { return x.is(Kind::Bool) && x.is_true(); }},
    {"undefined", [](const Value& x) { return !x.is_defined(); }},
};

/// The tests that stand for an operator.
const std::map<std::string_view, std::string_view> signs = {
    {"==", "=="},         {"eq", "=="}, {"equalto", "=="}, {"!=", "!="},
    {"ne", "!="},         {"<", "<"},   {"lt", "<"},       {"lessthan", "<"},
    {"<=", "<="},         {"le", "<="}, {">", ">"},        {"gt", ">"},
    {"greaterthan", ">"}, {">=", ">="}, {"ge", ">="},      {"in", "in"},
};

}  // namespace

bool call_test(const Call& call) {
  if (const auto property = properties.find(call.name); property != properties.end()) {
    call.take_no_arguments();
    return property->second(call.subject);
  }
  const auto holds = [&](std::string_view sign) {
    return apply(sign, call.subject, call.bind("other")[0], call.budget).is_true();
  };
  if (call.name == "divisibleby") return !holds("%");
  const auto sign = signs.find(call.name);
  if (sign == signs.end()) unsupported("the test '", call.name, "'");
  return holds(sign->second);
}

}  // namespace weft::jinja
