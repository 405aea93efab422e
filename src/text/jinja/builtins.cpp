#include "text/jinja/builtins.h"

namespace weft::jinja {

List Arguments::bind(std::string_view callee, std::span<const std::string_view> parameters) const {
  if (positional.size() > parameters.size()) fault("gives '", callee, "' too many arguments");
  List values = positional;
  std::size_t used = 0;
  for (const std::string_view parameter : parameters.subspan(positional.size())) {
    const Value* value = named.find(parameter);
    values.push_back(value ? *value : Value::missing(parameter));
    if (value) ++used;
  }
  if (used < named.entries().size()) {
    fault("gives '", callee, "' a named argument that it does not take");
  }
  return values;
}

Value Call::paid(Value result) const {
  budget.spend(result.shallow_size() + (subject.is(Value::Kind::String) ? subject.deep_size() : 0));
  for (const Value& argument : arguments.positional) budget.spend(argument.deep_size());
  for (const auto& argument : arguments.named.entries()) budget.spend(argument.second.deep_size());
  return result;
}

}  // namespace weft::jinja
